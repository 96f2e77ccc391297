"""Imitations of published sets, each with its right answer. layouts/README.md explains the cases."""

import json
import pickle
import warnings

import pytest

import imagedata
from tests import sets
from tests.sets import LAYOUTS

CASES = json.loads((LAYOUTS / "cases.json").read_text("utf-8"))


def attempt(case):
    """The dataset or None, and all that the user is told."""
    labels = case.get("labels")
    options = {name: str if value == "str" else value for name, value in case["options"].items()}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            dataset = imagedata.open(LAYOUTS / case["source"], labels and LAYOUTS / labels, **options)
        except imagedata.Error as error:
            return None, str(error)
    return dataset, " ".join(str(warning.message) for warning in caught)


def check(case):
    first, told = attempt(case)
    assert not told
    for dataset in (first, pickle.loads(pickle.dumps(first))):
        labels = [label if isinstance(label, str) else label.tolist() for _, label in dataset]
        assert {"keys": sets.keys(dataset), "labels": labels, "classes": dataset.classes} == case["expect"]


@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_layout_gives_its_answer(case):
    if "expect" in case:
        check(case)
        return
    told = attempt(case)[1]
    assert [word for word in case["tells"] if word not in told] == [], told
    if then := case.get("then"):
        check(case | then | {"options": case["options"] | then["options"]})
