import atexit
import gc
import os
import shutil
import uuid

import hypothesis
import pytest

from tests import properties, sets  # noqa: F401  (it registers the profiles)

pytest_plugins = ["tests.cluster.fixtures"]

# Keep cloud libraries and Spark from looking for hosts or credentials.
os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true", SPARK_LOCAL_IP="127.0.0.1")
os.environ.update(NO_ALBUMENTATIONS_UPDATE="1", HF_DATASETS_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")

hypothesis.settings.load_profile("full")


def pytest_collection_modifyitems(items):
    """The files with slow tests come first, so that the quick ones even out the processes at the end."""
    slow = {
        item.path for item in items if any(map(item.get_closest_marker, ("cluster", "frameworks", "slow")))
    }
    items.sort(key=lambda item: item.path not in slow)


def pytest_collection_finish():
    """What is imported and collected by now stays, so the garbage collector need not walk it again and again."""
    gc.freeze()
    atexit.register(gc.unfreeze)  # or some extensions report leaks


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """Each test saves its indexes in a folder of its own."""
    folder = tmp_path_factory.mktemp(f"cache-{uuid.uuid4().hex}", numbered=False)  # a new name each time
    monkeypatch.setenv("IMAGEDATA_CACHE_DIR", str(folder))
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(autouse=True)
def nothing_opened_yet(monkeypatch):
    """Tables in memory with the same columns count as folds of one, whichever test made them."""
    monkeypatch.setattr("imagedata._opening.class_agreement._families", {})


@pytest.fixture(params=[sets.write_folder, sets.write_zip, sets.write_tar])
def container(request, tmp_path):
    """Makes a folder, a zip or a tar of the given members."""
    return lambda members: request.param(tmp_path / "set", members)


@pytest.fixture
def holding(container):
    """Makes a folder, a zip or a tar of images with the given names."""
    return lambda *names: container(sets.named(*names))


@pytest.fixture(params=["kernel", "pillow"])
def engine(request, monkeypatch):
    """Runs a test with the C kernel, and as if it could not be built."""
    from imagedata._images import kernel

    assert kernel.HAS_KERNEL, "the C kernel is not built"
    monkeypatch.setattr(kernel, "HAS_KERNEL", request.param == "kernel")
    return request.param
