"""`verify` on one thread beside Pillow's plain decode: python -m benchmarks.verifying PHOTOS"""

import statistics

from PIL import Image

import imagedata
from benchmarks import sets
from benchmarks.measuring import timed
from imagedata._inspection import verify


def main() -> None:
    arguments = sets.parser(__doc__).parse_args()
    with sets.scratch_folder() as scratch:
        folder = sets.write_folder(scratch / "photos", arguments.photos, arguments.images)

        def pillow() -> None:
            for path in folder.glob("*/*"):
                with Image.open(path) as image:
                    image.load()

        def ours() -> None:
            with imagedata.open(folder) as dataset:
                if bad := verify([dataset], 1)[0]["bad"]:
                    raise ValueError(f"some photos are bad: {bad}")

        turns = [(timed(pillow)[0].cpu, timed(ours)[0].cpu) for _ in range(1 + arguments.rounds)]
    other, own = (statistics.median(each) / arguments.images * 1e3 for each in zip(*turns[1:], strict=True))
    print(
        f"CPU ms per image: Pillow {other:.3f}, verify {own:.3f}, which is {other / own:.2f} times the rate"
    )


if __name__ == "__main__":
    main()
