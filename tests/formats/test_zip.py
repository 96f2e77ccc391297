import io
import struct
import subprocess
import tracemalloc
import zipfile
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import imagedata
from tests import programs, sets
from tests.sets import CORPUS

names = st.text(st.characters(codec="utf-8", exclude_characters="/\\\0."), min_size=1, max_size=12)
lookalikes = st.sampled_from([b"", b"PK\x01\x02" * 20, b"PK\x05\x06" + bytes(18), b"P"])
# A member that starts like a .npy file is read as an array.
contents = st.binary(max_size=200).filter(lambda data: not data.startswith(b"\x93NUMPY"))
methods = st.sampled_from([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])


@given(
    st.dictionaries(names, st.tuples(contents | lookalikes, methods, lookalikes), min_size=1),
    lookalikes,
    st.sampled_from([b"", b"#!/bin/sh\n" * 70]),
    st.booleans(),
)
def test_members_are_what_zipfile_wrote(tmp_path, monkeypatch, members, comment, stub, zip64):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 20 if zip64 else 2**31 - 1)
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.comment = comment
        for name, (data, method, note) in members.items():
            info = zipfile.ZipInfo(f"{name}.bin")
            info.comment, info.extra = note, struct.pack("<HH", 0xCAFE, len(note)) + note
            info.compress_type = method
            with archive.open(info, "w", force_zip64=zip64) as member:
                member.write(data)
    (tmp_path / "a.zip").write_bytes(stub + out.getvalue())
    dataset = imagedata.open(tmp_path / "a.zip", [f"{name}.bin" for name in members])
    assert [dataset.read_bytes(i) for i in range(len(members))] == [data for data, _, _ in members.values()]


@pytest.mark.parametrize("method", ["Deflate64", "BZip2", "LZMA", "XZ"])
def test_7zips_methods(tmp_path, method):
    flat = sets.encoded(sets.pixels(0, (200, 200)) // 128, "BMP")
    sets.write_folder(tmp_path / "in", {"a.bmp": flat})
    subprocess.run(
        ["7z", "a", "-tzip", f"-mm={method}", "../a.zip", "a.bmp"], cwd=tmp_path / "in", check=True
    )
    assert (tmp_path / "a.zip").stat().st_size < len(flat) / 2
    assert imagedata.open(tmp_path / "a.zip").read_bytes(0) == flat


def test_reading_deflate64_again_and_again_keeps_no_memory():
    dataset = imagedata.open(CORPUS / "zip/7zip-deflate64.zip")
    list(dataset)
    tracemalloc.start()
    try:
        for i in range(1000):
            dataset.read_bytes(i % 5)
        assert tracemalloc.get_traced_memory()[0] < 50_000
    finally:
        tracemalloc.stop()


def without_zip64(path, members):
    """As Finder writes: counts and offsets wrap round. An integer in place of a content makes a hole."""
    directory = io.BytesIO()
    with open(path, "wb") as out:
        for name, data in members.items():
            size, crc = (data, 0) if isinstance(data, int) else (len(data), zlib.crc32(data))
            shared = struct.pack("<5H3I2H", 20, 0, 0, 0, 33, crc, size % 2**32, size % 2**32, len(name), 0)
            place = struct.pack("<3H2I", 0, 0, 0, 0, out.tell() % 2**32)
            directory.write(b"PK\x01\x02\x15\x03" + shared + place + name.encode())
            out.write(b"PK\x03\x04" + shared + name.encode())
            out.seek(data, 1) if isinstance(data, int) else out.write(data)
        count, start = len(members) % 65536, out.tell() % 2**32
        out.write(
            directory.getvalue()
            + struct.pack("<4s4H2IH", b"PK\x05\x06", 0, 0, count, count, directory.tell(), start, 0)
        )
    return path


def test_a_finder_zip_of_over_65535_members_is_read_whole(tmp_path):
    image = sets.png(0)
    members = {f"{i:05d}.png": image for i in range(70_000)} | {"last.png": sets.png(1)}
    dataset = imagedata.open(without_zip64(tmp_path / "a.zip", members))
    assert len(dataset) == 70_001
    assert sets.is_sample(dataset[-1][0], 1)


def test_a_finder_zip_of_over_4_gb_is_read_whole(tmp_path):
    members = {}
    for i in range(4):
        members |= {f"{i}.png": sets.png(i), f"{i}.mov": 3 << 30}
    dataset = imagedata.open(without_zip64(tmp_path / "a.zip", members))
    assert [sets.is_sample(image, i) for i, (image, _) in enumerate(dataset)] == [True] * 4


def test_a_finder_zip_whose_offsets_cannot_be_restored_is_refused(tmp_path):
    path = without_zip64(
        tmp_path / "a.zip", {"0.png": sets.png(0), "film.mov": 5 << 30, "1.png": sets.png(1)}
    )
    with pytest.raises(imagedata.SourceError, match=r"over 4 GB.*pack it again"):
        imagedata.open(path)


def test_a_cut_off_zip_is_not_mistaken_for_the_zip_inside_it(tmp_path):
    inner = sets.write_zip(tmp_path / "inner.zip", sets.named("inner.png")).read_bytes()
    data = sets.write_zip(tmp_path / "a.zip", sets.tree() | {"old.zip": inner}).read_bytes()
    (tmp_path / "a.zip").write_bytes(data[: data.index(inner) + len(inner) + 5])
    with pytest.raises(imagedata.SourceError, match="truncated"):
        imagedata.open(tmp_path / "a.zip")


def test_the_unicode_name_that_winzip_adds_is_used(tmp_path):
    local = "café.png".encode("cp437")
    info, field = (
        zipfile.ZipInfo("cafX.png"),
        b"\1" + struct.pack("<I", zlib.crc32(local)) + "café.png".encode(),
    )
    info.extra = struct.pack("<HH", 0x7075, len(field)) + field
    path = sets.write_zip(tmp_path / "a.zip", {info: sets.png(0)})
    path.write_bytes(path.read_bytes().replace(b"cafX.png", local))
    assert imagedata.open(path).key(0) == "café.png"


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_of_two_members_with_one_name_the_last_counts(tmp_path):
    path = sets.write_zip(tmp_path / "a.zip", sets.named("a.png", "b.png"))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("a.png", sets.png(7))
    for dataset in (imagedata.open(path), imagedata.open(path, ["a.png", "b.png"])):
        assert sets.keys(dataset) == ["a.png", "b.png"]
        assert sets.is_sample(dataset[0][0], 7)


def test_names_that_lead_outside_are_only_names(tmp_path):
    path = sets.write_zip(tmp_path / "a.zip", sets.named("../../cat/a.png", "/dog/b.png"))
    dataset = imagedata.open(path)
    assert (sets.keys(dataset), dataset.classes) == (["cat/a.png", "dog/b.png"], ["cat", "dog"])


def test_a_split_zip_is_refused_with_the_remedy(tmp_path):
    sets.write_folder(tmp_path / "in", sets.tree(3, (200, 200)))
    subprocess.run(["zip", "-q", "-r", "-s", "64k", "../a.zip", "."], cwd=tmp_path / "in", check=True)
    with pytest.raises(imagedata.SourceError, match="zip -s 0"):
        imagedata.open(tmp_path / "a.zip")


@pytest.mark.slow
def test_bombs_are_refused_under_a_memory_cap(tmp_path):
    with zipfile.ZipFile(tmp_path / "big.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open("a.png", "w") as member:
            for _ in range(1100):
                member.write(bytes(1 << 20))
        archive.filelist.append(liar := zipfile.ZipInfo("b.png"))
        liar.compress_type, liar.file_size, liar.header_offset, liar.CRC = 8, 100, 0, 0
        liar.compress_size = archive.filelist[0].compress_size
    huge = bytearray(sets.png(0))
    huge[16:24] = struct.pack(">II", 60_000, 60_000)
    huge[29:33] = struct.pack(">I", zlib.crc32(huge[12:29]))
    sets.write_folder(tmp_path / "images", {"huge.png": huge})
    with open(tmp_path / "list.txt", "wb") as endless:
        endless.truncate(8 << 30)
    program = """
        import resource, imagedata
        imagedata.open("images")
        used = int(open("/proc/self/statm").read().split()[5]) * 4096
        resource.setrlimit(resource.RLIMIT_DATA, (used + (300 << 20),) * 2)
        for read in (
            lambda: imagedata.open("big.zip")[0],
            lambda: imagedata.open("big.zip")[1],
            lambda: imagedata.open("images")[0],
            lambda: imagedata.open("images", "list.txt"),
        ):
            try:
                read()
            except imagedata.Error as error:
                print(error)
    """
    refusals = programs.python(tmp_path, program, cwd=tmp_path).stdout.splitlines()
    for word, line in zip(["'member_bytes'", "CRC", "'pixels'", "'line_length'"], refusals, strict=True):
        assert word in line
