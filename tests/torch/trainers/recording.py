"""What the jobs in this folder share. Each runs on two ranks, in a folder that holds ``set.zip``."""

import json
import re
import warnings
from pathlib import Path

import torch.distributed as dist

import imagedata
from imagedata import transforms as T
from tests import sets

COUNT, VALIDATION_COUNT = 24, 21


def numbered(count=COUNT, **options):
    """Each label is the sample's number."""
    pairs = [(key, number) for number, key in enumerate(sets.tree(COUNT))][:count]
    with warnings.catch_warnings(action="ignore"):
        return imagedata.open("set.zip", pairs, **{"transform": T.RandomResizedCrop(4)} | options)


def record(*cases):
    """Runs each case, and saves its result and our warnings under its name."""
    results = {}
    for case in cases:
        with warnings.catch_warnings(record=True, action="always") as caught:
            result = case()
        texts = dict.fromkeys(str(each.message) for each in caught)
        ours = [text for text in texts if re.search("every rank|Loader's|this Loader|ranks' shares", text)]
        results[case.__name__] = result | {"warnings": ours}
    Path(f"rank{dist.get_rank()}.json").write_text(json.dumps(results))
    dist.barrier()
