import imagedata
from tests.sets import is_sample, png

SIZE = (150, 160)  # large enough for its memory to be recycled


def test_samples_fetched_together_are_never_overwritten_while_any_part_is_kept(tmp_path):
    for i in range(6):
        (tmp_path / f"{i}.png").write_bytes(png(i, SIZE))
    dataset = imagedata.open(tmp_path)
    first, second = (image for image, _ in dataset.__getitems__([0, 1]))
    view, freed = first[::-1], second.ctypes.data
    del first, second

    later = [image for image, _ in dataset.__getitems__([2, 3, 4, 5])]

    assert freed in [image.ctypes.data for image in later]
    assert is_sample(view[::-1], 0, SIZE)
    assert all(is_sample(image, i, SIZE) for i, image in enumerate(later, 2))
