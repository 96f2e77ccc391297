"""Small datasets from real writers, each with its right answer. corpus/README.md explains the cases."""

import json
import pickle
import unicodedata

import numpy as np
import pytest
from PIL import Image

import imagedata
from tests.sets import CORPUS

CASES = json.loads((CORPUS / "cases.json").read_text("utf-8"))

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def opened(case, root):
    labels = f"{root}/{case['labels']}" if "labels" in case else None
    return imagedata.open(f"{root}/{case['source']}", labels, **case.get("options", {}))


def check(case, root):
    if "error" in case:
        with pytest.raises(imagedata.Error) as caught, opened(case, root) as dataset:
            list(dataset)
        for word in case["error"]:
            assert word.lower() in str(caught.value).lower()
        return
    with opened(case, root) as first:
        for dataset in (first, pickle.loads(pickle.dumps(first))):  # the copy loads the saved index
            assert len(dataset) == len(case["expect"])
            for i, expected in enumerate(case["expect"]):
                check_sample(dataset, i, expected)


def check_sample(dataset, i, expected):
    image, label = dataset[i]
    if expected["key"] is not None:
        assert unicodedata.normalize("NFC", dataset.key(i)) == expected["key"]
    if isinstance(expected["class"], str):
        assert dataset.classes[label] == expected["class"]
    else:
        assert label == (-1 if expected["class"] is None else expected["class"])
    assert label == expected.get("index", label)
    assert (list(image.shape), image.dtype, label.dtype) == (expected["shape"], np.float32, np.int64)
    reference = np.atleast_3d(np.asarray(Image.open(CORPUS / expected["ref"]))).transpose(2, 0, 1)
    assert np.abs(image - reference).mean() <= expected["tol"]


@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_case_gives_its_answer(case):
    check(case, CORPUS)


@pytest.fixture(scope="module")
def corpus_in_hdfs(hdfs):
    return hdfs.put(CORPUS, "/corpus")


@pytest.mark.cluster
@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_case_gives_its_answer_from_hdfs(corpus_in_hdfs, case):
    check(case, corpus_in_hdfs)
