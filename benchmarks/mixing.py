"""How many classes a batch holds when a set of ImageNet's shape is stored class by class.

    python -m benchmarks.mixing

Only the orders are computed, for the first of 8 ranks, and no image is read.
"""

import functools
import random

import numpy as np
import webdataset

from imagedata._sampling.buffered_order import RankShare
from imagedata._sampling.deals import Deal
from imagedata._sampling.mixing_check import count_classes
from imagedata._sampling.order import Order
from imagedata._sampling.runs import cut_into_runs
from imagedata._source import Locations

CLASSES, PER_CLASS, SHARD, PHOTO_BYTES = 1000, 1280, 1250, 110_000
COUNT, RANKS, BATCH = CLASSES * PER_CLASS, 8, 256
ORDER = Order(COUNT, 0, 0, True, None)


def locate(group: int, is_sequential: bool, indices: np.ndarray) -> Locations:
    constants = np.full(len(indices), is_sequential), np.full(len(indices), PHOTO_BYTES)
    return Locations(indices, indices // group, *constants)


def ours(buffer: int, group: int, *, is_sequential: bool) -> np.ndarray:
    runs = cut_into_runs(functools.partial(locate, group, is_sequential), COUNT, buffer)
    share = RankShare.of(ORDER, runs, buffer, [Deal(0, RANKS, 1)], 0)
    return np.concatenate([block.indices for block in share.deliver(0, COUNT // RANKS)])


def theirs(buffer: int) -> np.ndarray:
    shards = random.Random(0).sample(range(COUNT // SHARD), COUNT // SHARD)[::RANKS]
    samples = (i for shard in shards for i in range(shard * SHARD, (shard + 1) * SHARD))
    return np.array(list(webdataset.shuffle(buffer, initial=buffer, seed=0)(samples)))


def classes_in_a_batch(indices: np.ndarray) -> float:
    return count_classes(indices[: len(indices) // BATCH * BATCH].reshape(-1, BATCH) // PER_CLASS)


def main() -> None:
    whole = classes_in_a_batch(ORDER.indices(np.arange(0, COUNT, RANKS)))
    print(f"Classes in a batch of {BATCH}. A whole permutation gives {whole:.0f}.")
    print(f"{'buffer':>8}{'zip or tar':>12}{'groups of 150':>15}{'compressed tar':>16}{'WebDataset':>12}")
    for buffer in (1000, 5000, 10_000, 20_000, 50_000):
        orders = {
            12: ours(buffer, SHARD, is_sequential=False),
            15: ours(buffer, 150, is_sequential=True),
            16: ours(buffer, SHARD, is_sequential=True),
        }
        cells = "".join(f"{classes_in_a_batch(order):>{width}.0f}" for width, order in orders.items())
        print(f"{buffer:>8,}{cells}{classes_in_a_batch(theirs(buffer)):>12.0f}")


if __name__ == "__main__":
    main()
