import json

import pytest

import imagedata
from tests import drawing, sets


@pytest.fixture
def opened(tmp_path):
    """Opens three drawn images with some of their files changed, or removed by None."""

    def opened(boxes, changes, labels=None, **options):
        members = {
            name: json.dumps(data).encode() if isinstance(data, dict | list) else data
            for name, data in (drawing.members(3) | changes).items()
            if data is not None
        }
        path = sets.write_zip(tmp_path / "set.zip", members)
        return imagedata.open(path / "images", labels, boxes=path / boxes, **options)

    return opened
