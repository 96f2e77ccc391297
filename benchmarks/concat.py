"""A concat of a zip and a tar, beside either alone: python -m benchmarks.concat PHOTOS"""

import statistics
from collections.abc import Sequence

import imagedata
from benchmarks import sets
from benchmarks.measuring import timed
from benchmarks.tasks import BATCH
from imagedata import transforms as T

NORMALIZE = T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)


def compare(title: str, images: Sequence[bytes], count: int, size: int, rounds: int) -> None:
    """The concat takes the first half of the images from the zip, and the second from the tar."""
    steps = [T.RandomResizedCrop(size), T.RandomHorizontalFlip(), NORMALIZE]
    with sets.scratch_folder() as scratch:
        folder = sets.write_folder(scratch / "photos", images, count)
        datasets = {
            kind: imagedata.open(sets.packed(folder, kind), transform=steps) for kind in ("zip", "tar")
        }
        halves = datasets["zip"].subset(slice(count // 2)), datasets["tar"].subset(slice(count // 2, None))
        datasets["concat"] = imagedata.concat(halves)
        loaders = {
            name: imagedata.Loader(each, BATCH, shuffle=True, threads=1) for name, each in datasets.items()
        }
        turns = [
            {name: timed(lambda each=each: sum(1 for _ in each))[0].cpu for name, each in loaders.items()}
            for _ in range(1 + rounds)
        ][1:]  # the first fills the caches
    print(f"\n{title}\n\n| | CPU ms | rate of the concat |\n|---|---|---|")
    for name in loaders:
        cost = statistics.median(turn[name] for turn in turns) / count
        print(
            f"| {name} | {cost * 1e3:.3f} | {statistics.median(turn[name] / turn['concat'] for turn in turns):.2f} |"
        )


def main() -> None:
    arguments = sets.parser(__doc__).parse_args()
    compare("Photos to 224", arguments.photos, arguments.images, 224, arguments.rounds)
    compare("Thumbnails to 32", sets.thumbnails(arguments.photos), 8 * arguments.images, 32, arguments.rounds)


if __name__ == "__main__":
    main()
