import pytest

from tests import sets


@pytest.fixture(params=[sets.write_folder, sets.write_zip, sets.write_tar])
def container(request, tmp_path):
    """Makes a folder, a zip or a tar of the given members."""
    return lambda members: request.param(tmp_path / "set", members)


@pytest.fixture
def holding(container):
    """Makes a folder, a zip or a tar of images with the given names."""
    return lambda *names: container(sets.named(*names))
