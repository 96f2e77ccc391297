import json
import shutil
import struct
import sys
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

import imagedata
from imagedata._formats.tfrecord import examples, framing
from tests import programs, sets
from tests.sets import CORPUS


def written(path, records):
    path.write_bytes(b"".join(framing.frame_record(examples.serialise_example(record)) for record in records))
    return path


@given(
    st.binary(min_size=12, max_size=12)
    | st.sampled_from([b"\xff\xd8\xff" * 4, b"BM" * 6, "é".encode() * 6, b"\x08\x04\x12\x00" * 3])
)
def test_raw_pixels_stay_raw_whatever_they_look_like(tmp_path, data):
    dataset = imagedata.open(
        written(tmp_path / "a", [{"image_raw": data, "height": 2, "width": 2, "depth": 3}]), dtype="uint8"
    )
    assert dataset[0][0].transpose(1, 2, 0).tobytes() == data


@given(st.binary(max_size=60))
def test_any_record_gives_features_or_our_error(data):
    try:
        assert all(isinstance(name, str) for name in examples.parse(data))
    except imagedata.SampleError as error:
        assert "tf.train.Example" in str(error)


def test_bytes_inflated_to_utf8_are_repaired_with_one_warning(tmp_path):
    for shard in range(2):
        records = [{"image": sets.png(n).decode("latin-1"), "label": n} for n in (2 * shard, 2 * shard + 1)]
        written(tmp_path / f"{shard}.tfrecord", records)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert all(sets.is_sample(image, label) for image, label in imagedata.open(tmp_path))
    assert ["Latin-1" in str(warning.message) for warning in caught] == [True]


def test_four_bytes_a_pixel_are_not_assumed_to_be_channels(tmp_path):
    path = written(tmp_path / "a", [{"image": struct.pack("4f", 1, 2, 3, 4), "height": 2, "width": 2}])
    with pytest.raises(imagedata.SampleError, match="raw_dtype="):
        imagedata.open(path)[0]
    assert imagedata.open(path, raw_dtype="float32", mode=None)[0][0].tolist() == [[[1, 2], [3, 4]]]


def test_a_record_with_a_bad_crc_can_be_skipped():
    dataset = imagedata.open(CORPUS / "tfrecord/flipped.tfrecord", on_error="skip")
    assert [label for _, label in dataset] == [dataset.labels[i] for i in (0, 0, 2)]


def test_a_record_without_its_label_is_refused(tmp_path):
    path = written(tmp_path / "a", [{"image": sets.png(0), "label": 1}, {"image": sets.png(1)}])
    with pytest.raises(imagedata.SourceError, match="record 1: it has no label in 'label'"):
        imagedata.open(path)


def test_the_sidecar_names_the_tensors_and_is_never_run(tmp_path):
    path = shutil.copy(CORPUS / "tfrecord/tensors-dict.tfrecords", tmp_path)
    shutil.copy(CORPUS / "tfrecord/tensors-dict.json", tmp_path)
    assert sets.keys(imagedata.open(path, image_field="data")) == ["s2/img", "s0/img"]
    (tmp_path / "tensors-dict.json").write_text(
        json.dumps({"output_types": f"open({str(tmp_path / 'ran')!r}, 'w')"})
    )
    with pytest.raises(imagedata.SourceError, match="does not describe its tensors"):
        imagedata.open(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_reading_records_needs_no_framework(tmp_path):
    program = """
        import sys, imagedata
        for source in sys.argv[1:]:
            imagedata.open(source)[0]
        assert not {"tensorflow", "torch", "chainer", "pyspark"} & set(sys.modules)
    """
    sources = [CORPUS / name for name in ("tfrecord/imagenet", "parquet/spark", "tar/webdataset")]
    programs.run(sys.executable, programs.script(tmp_path, program), *sources)
