import os
import uuid

import hypothesis
import pytest

from tests import sets

pytest_plugins = ["tests.cluster.fixtures"]

# Keep cloud libraries and Spark from looking for hosts or credentials.
os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true", SPARK_LOCAL_IP="127.0.0.1")
os.environ.update(NO_ALBUMENTATIONS_UPDATE="1", HF_DATASETS_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The files with slow tests come first, so that the quick ones even out the processes at the end."""
    slow = {
        item.path for item in items if any(map(item.get_closest_marker, ("cluster", "frameworks", "slow")))
    }
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """Each test saves its indexes in a folder of its own."""
    folder = tmp_path_factory.mktemp(f"cache-{uuid.uuid4().hex}", numbered=False)  # numbering lists them all
    monkeypatch.setenv("IMAGEDATA_CACHE_DIR", str(folder))
    return folder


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
