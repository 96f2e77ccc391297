import pytest

from imagedata._images import kernel


@pytest.fixture(params=["kernel", "pillow"])
def engine(request, monkeypatch):
    """Runs a test with the C kernel, and as if it could not be built."""
    assert kernel.HAS_KERNEL, "the C kernel is not built"
    monkeypatch.setattr(kernel, "HAS_KERNEL", request.param == "kernel")
    return request.param
