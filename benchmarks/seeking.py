"""What the seek index gives, beside another version: python -m benchmarks.seeking PHOTOS [--beside CHECKOUT]"""

import os
from pathlib import Path

from benchmarks import sets
from benchmarks.race import Contender, race
from benchmarks.tasks import Task


def main() -> None:
    parser = sets.parser(__doc__)
    parser.add_argument(
        "--beside", help="a checkout of imagedata, after `python setup.py build_ext --inplace`"
    )
    arguments = parser.parse_args()
    with sets.scratch_folder() as scratch:
        folder = sets.write_folder(scratch / "photos", arguments.photos, arguments.images)
        archive = sets.packed(folder, "zip")
        contenders = {}
        if arguments.beside:
            contenders["the other version"] = Contender(
                "earlier.loader", archive, {"checkout": arguments.beside}
            )
        contenders["first epoch"] = Contender("ours.first_epoch", archive)
        contenders["later epochs"] = Contender("ours.loader", archive)
        for task in (Task.TRAIN, Task.EVAL):
            race(task.name, task, folder, contenders, arguments.rounds)
        (log,) = Path(os.environ["IMAGEDATA_CACHE_DIR"]).glob("imagedata-*/entries/seek*/log")
        share = log.stat().st_size / sum(path.stat().st_size for path in folder.rglob("*.jpg"))
        print(f"\nThe seek entries take {share:.2%} of the JPEGs' bytes.")


if __name__ == "__main__":
    main()
