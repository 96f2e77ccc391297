import csv
import gzip
import io
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import imagedata
from imagedata._index import as_arrow, lookup
from imagedata._lists import text as list_text
from tests import sets

NAMES = ["a.png", "my cat 2.png", "x, y; z.png", "0.png", "1.png", "2.png", "twin.png", "twin.jpg"]


@pytest.fixture
def read(tmp_path):
    source = sets.write_zip(tmp_path / "set.zip", sets.named(*NAMES))

    def read(text, **options):
        (tmp_path / "list.csv").write_bytes(text.encode())
        return imagedata.open(source, tmp_path / "list.csv", **options)

    return read


@pytest.mark.filterwarnings("ignore:.*listed before")
@given(
    rows=st.lists(st.tuples(st.sampled_from(NAMES), st.integers(0, 999)), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t| "),
    header=st.sampled_from([None, ["filename", "label"], ["File Name", "LABEL"], ["scan", "grade"]]),
    title=st.sampled_from(["", "Photos of 2019\n", "\n\n", "\ufeff", "# a comment\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    swapped=st.booleans(),
)
def test_how_a_list_was_saved_changes_nothing(read, rows, separator, header, title, quoting, ending, swapped):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator, quoting=quoting, lineterminator=ending)
    writer.writerows(row[::-1] if swapped else row for row in [header] * bool(header) + rows)
    dataset = read(title + out.getvalue())
    assert list(zip(sets.keys(dataset), dataset.labels.tolist(), strict=True)) == rows


@given(
    st.text(st.sampled_from(['"', ",", ";", " ", "\t", "\n", "\r", "#", "1", "-", ".", "e", "a", "é"])),
    st.integers(0, 9),
)
def test_any_text_gives_a_dataset_or_an_error_that_names_the_list(read, text, place):
    try:
        assert set(sets.keys(read(text[:place] + "a.png" + text[place:]))) <= set(NAMES)
    except imagedata.SourceError as error:
        assert "list.csv" in str(error)


@pytest.mark.parametrize(
    ("text", "options", "labels"),
    [
        ("file;age\na.png;1,5\n0.png;2\n", {}, [1.5, 2]),
        ("file;age\na.png;1,500\n0.png;2\n", {}, [1.5, 2]),
        ('file,age\na.png,"1,5"\n0.png,-2e1\n', {}, [1.5, -20]),
        ("file;age\na.png;1.234,5\n0.png;1\xa0000\n", {}, [1234.5, 1000]),
        ('file,age,Remarks\n-,(years),\na.png,"1,234.5",old\n', {}, [1234.5]),
        ("file,age\n,(years)\na.png,4\n", {}, [4]),
        ("label,path\n#,a.png\nx,0.png\n", {"label_dtype": str}, ["#", "x"]),
        ('a.png,"a "\n0.png," "\n', {"label_dtype": str}, ["a ", " "]),
        ("a.png  a  b\n", {"label_dtype": str}, ["a  b"]),
        (
            "2\nBald Young Hat Beard\na.png -1 1 1 1\n0.png 1 -1 1 1\n",
            {"label_field": "young", "classes": ["1", "-1"]},
            [0, 1],
        ),
        ("#Image CLASS-ID SPECIES\n#ID: one to nine\na 7 1\n0 8 2\n", {"label_field": 3}, [1, 2]),
        ("#made today, by hand\na.png,7\n#from here on new\n0.png,8\n", {}, [7, 8]),
        ("file,cat,dog,key,fold\na.png,1,0,0,1\n0.png,0,0,1,0\n", {}, [[1, 0, 0], [0, 0, 1]]),
        ("a.png,cat,dog\n0.png,dog\n", {"label_separator": ","}, [[1, 1], [0, 1]]),
        ("a.png 10 2\n0.png 2\n", {"label_separator": " "}, [[1, 1], [1, 0]]),
        (
            "a.png\t2;0\n0.png\t1\n",
            {"label_separator": ";", "classes": ["x", "y", "z"]},
            [[1, 0, 1], [0, 1, 0]],
        ),
        ("file,tags\na.png,x | y\n0.png,\n", {"label_separator": "|", "missing_label": 0}, [[1, 1], [0, 0]]),
        ("a.png,1\n0.png,NA\n1.png,\n", {"missing_label": 9}, [1, 9, 9]),
        ("a.png,1\n0.png,NA\n1.png,\n", {"missing_label": "drop"}, [1]),
        ("a.png,x\n0.png,\n1.png,w\n", {"missing_label": -100}, [1, -100, 0]),
        ("a.png 3\n0.png 1\n", {"classes": ["001", "002", "003"]}, [2, 0]),
        ("a.png 0,25\n0.png 1\n", {}, [0.25, 1]),
        ("a.png 1 0 1\n0.png 0 0 1\n", {}, [[1, 0, 1], [0, 0, 1]]),
        ("id,file,cat,dog\n7,a.png,TRUE,0\n8,0.png,FALSE,1\n", {}, [[1, 0], [0, 1]]),
        ("file;x;y\na.png;0,5;3\n", {"label_field": ["Y", "X"]}, [[3, 0.5]]),
        ("a.png,5,7\n", {"label_field": "3"}, [7]),
        (",id,label\n0,2,1\n1,0,0\n2,1,2\n", {}, [1, 0, 2]),
        ("file,label\na.png,1\nfile,label\n0.png,2\n,\n", {}, [1, 2]),
        ("id,url,label\na,http://example.com/7.jpg,4\n", {}, [4]),
        ("file,width,height,class,note\na.png,8,6,4,x\n", {}, [4]),
        ("a.png 0078\n0.png Ab 12\n", {"label_dtype": str}, ["0078", "Ab 12"]),
        ("a.png tabby cat\n0.png dog\n", {}, [1, 0]),
        ("a.png 10\n0.png 2\n", {"classes": ["2", "10"]}, [1, 0]),
        ("a.png 1\n0.png 0\n", {"classes": ["cat", "dog"]}, [1, 0]),
    ],
)
def test_labels(read, text, options, labels):
    assert read(text, **options).labels.tolist() == labels


def test_pandas_index_is_not_mistaken_for_the_ids(read):
    assert sets.keys(read(",id,label\n0,2,1\n1,0,0\n2,1,2\n")) == ["2.png", "0.png", "1.png"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,age,grade\na.png,61,1\n", "'age', 'grade' could each be the label. Pass label_field="),
        ("left,right\na.png,0.png\n", "'left', 'right' each name images. Pass image_field="),
        ("gone.png 1\na.png 2\n", "line 1: 'gone.png' is not in"),
        ("train/0.png 1\ntrain/1.png 2\n", "line 1: 'train/0.png' is not in"),
        ("scan.dcm 1\na.png 2\n", "line 1: 'scan.dcm' is not in"),
        ("1,2\n0,1\n10,0\n", "'1', '2' each name images"),
        ("1,2\n0,1\n10,0\n11,0\n", "line 3: '10' is not in"),
        ("id,breed\ngone,dingo\na,pug\n", "line 2: 'gone' is not in"),
        ("9,dingo\na,pug\n", "line 1: '9' is not in"),
        ("id,breed\na,pug\ntwin,dingo\n", "line 3: 'twin' fits several"),
        ("a.png,1\n0.png,NA\n", "line 2: the label 'NA' stands among numbers"),
        ("a.png,1\n0.png,2\n1.png,1O\n", "line 3: the label '1O' stands among numbers"),
        ("file\tcount\na.png\t1,234\n", "line 2: the comma in the label 1,234 may mark"),
        ("file,label\na.png,cat\n0.png,dog, large\n1.png,cat\n", "line 3: it has 3 cells"),
        ('file,label\na.png,cat\n0.png,"dog\n1.png,cat\n', "line 3: .*quote"),
        ("a.png 1 5\n0.png 2\n", "line 2: it has no label"),
        ("A.PNG 1\n", "Its paths look like"),
        ("\n\n", "names no images"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(read, text, message):
    with pytest.raises(imagedata.SourceError, match=message):
        read(text)


def test_integers_that_may_be_names_or_indices_are_refused(read):
    with pytest.raises(imagedata.SourceError, match="may be indices into classes= or names"):
        read("a.png 1\n0.png 2\n", classes=["1", "2", "3"])


def test_a_long_line_is_refused(read):
    with pytest.raises(imagedata.SourceError, match=r"line 2 has.*limits={'line_length'"):
        read("a.png 1\nmy cat 2.png 1\n", limits={"line_length": 10})


def test_a_listed_path_cannot_lead_outside_the_source(tmp_path):
    root = sets.write_folder(tmp_path, sets.named("set/a.png", "outside.png")) / "set"
    assert imagedata.open(root, [root / "a.png"]).key(0) == "a.png"
    for path in ("../outside.png", str(tmp_path / "outside.png"), "a.png/../../outside.png"):
        with pytest.raises(FileNotFoundError, match="is not in"):
            imagedata.open(root, [path])


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        (3, np.int64(3)),
        (np.uint8(3), np.int64(3)),
        (0.5, np.float32(0.5)),
        (np.arange(2), np.float32([0, 1])),
        ("cat", np.int64(0)),
    ],
)
def test_pairs_take_any_kind_of_label(tmp_path, label, expected):
    found = imagedata.open(sets.write_folder(tmp_path, sets.named("a.png")), [("a.png", label)])[0][1]
    assert (found.tolist(), found.dtype) == (expected.tolist(), expected.dtype)


@pytest.mark.parametrize("block", range(1, 24))
def test_a_long_list_is_the_same_wherever_its_blocks_end(read, monkeypatch, block):
    monkeypatch.setattr("imagedata._source.small_files._BLOCK", block)
    monkeypatch.setattr("imagedata._lists.text._ROWS_AT_ONCE", block % 3 + 1)
    text = 'path,label\r\na.png,"two\r\nlines"\r\n\r\n0.png,b\r\n1.png,c\r\n2.png,d'
    assert read(text, label_dtype=str).labels.tolist() == ["two\r\nlines", "b", "c", "d"]
    with pytest.raises(imagedata.SourceError, match=r"line 8: 'gone\.png' is not in"):
        read(text + "\r\ngone.png,e", label_dtype=str)


@given(
    st.lists(st.lists(st.text(st.sampled_from('a ,"\n1'), max_size=4), max_size=4), max_size=5),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_cells_are_split_as_pythons_csv_module_wrote_them(rows, quoting):
    csv.writer(out := io.StringIO(), quoting=quoting).writerows(rows)
    grid = list_text.split("list", out.getvalue(), list_text.split_lines(out.getvalue()), ",")
    expected = ["\0".join(cell.strip() for cell in row).rstrip("\0") for row in rows]
    assert ["\0".join(grid.row(i)) for i in range(len(grid.lines))] == list(filter(None, expected))


@given(st.lists(st.text("ab", max_size=20)), st.lists(st.text("ab", max_size=20)), st.sampled_from([8, 128]))
def test_the_sorted_lookup_finds_the_last_equal_key(monkeypatch, names, keys, hashed):
    for name, value in (("_FEW", 1), ("_AT_ONCE", 3), ("_HASHED_BYTES", hashed)):
        monkeypatch.setattr(lookup, name, value)
    names += keys[::2]
    expected = [{key: place for place, key in enumerate(keys)}.get(name, -1) for name in names]
    assert lookup.lookup(as_arrow(names), as_arrow(keys)).tolist() == expected


@pytest.mark.parametrize("few", [0, 100])
def test_a_bare_name_finds_its_image_unless_two_folders_hold_it(holding, monkeypatch, few):
    monkeypatch.setattr("imagedata._lists.path_matcher._FEW", few)
    path = holding("x/a.png", "x/twin.png", "y/z/b.png", "y/twin.png")
    assert sets.keys(imagedata.open(path, ["b.png", "a", "y/twin.png"])) == [
        "y/z/b.png",
        "x/a.png",
        "y/twin.png",
    ]
    with pytest.raises(imagedata.SourceError, match="fits several.*'x/twin.png', 'y/twin.png'.*whole path"):
        imagedata.open(path, ["twin.png"])
    assert sets.is_sample(imagedata.open(path / "y", ["twin.png"])[0][0], 3)


def test_labels_before_ids_are_not_taken_for_bare_names(tmp_path):
    (tmp_path / "list.txt").write_text("1,x/0\n0,y/1\n")
    path = sets.write_zip(tmp_path / "a.zip", sets.named("x/0.png", "y/1.png"))
    assert imagedata.open(path, tmp_path / "list.txt").labels.tolist() == [1, 0]


def test_a_list_may_name_images_of_any_suffix(holding):
    assert sets.is_sample(imagedata.open(holding("a/0.img", "a/1.img"), [("a/1.img", 0)])[0][0], 1)


@pytest.mark.parametrize(
    "write",
    [
        lambda path, members: sets.write_zip(path, members, zipfile.ZIP_DEFLATED),
        lambda path, members: sets.write_tar(path, members, "w:gz"),
    ],
)
def test_a_list_may_lie_in_an_archive(tmp_path, write):
    path = write(tmp_path / "set", sets.named("images/a.png") | {"meta/list.csv": b"a.png,7"})
    assert imagedata.open(path / "images", path / "meta/list.csv").labels.tolist() == [7]
    with pytest.raises(FileNotFoundError, match="holds no file 'meta/gone.csv'"):
        imagedata.open(path, path / "meta/gone.csv")


def test_a_list_may_be_compressed(tmp_path):
    (tmp_path / "list.csv.gz").write_bytes(gzip.compress(b"a.png,7"))
    assert (
        imagedata.open(sets.write_folder(tmp_path, sets.named("a.png")), tmp_path / "list.csv.gz")[0][1] == 7
    )


def test_a_list_inside_an_archive_may_be_compressed_itself(tmp_path):
    packed = gzip.compress(b"b.png,7\na.png,5\n" * 50)
    members = sets.named("a.png", "b.png") | {"list.csv.gz": packed, "cut.csv.gz": packed[:-9]}
    path = sets.write_tar(tmp_path / "set.tgz", members, "w:gz")
    assert imagedata.open(path, path / "list.csv.gz").labels.tolist() == [7, 5] * 50
    with pytest.raises(imagedata.SourceError, match="cut.csv.gz: the compressed file is truncated"):
        imagedata.open(path, path / "cut.csv.gz")
    with pytest.raises(imagedata.SourceError, match="list.csv.gz: it unpacks to .*member_bytes"):
        imagedata.open(path, path / "list.csv.gz", limits={"member_bytes": 500})


def test_listed_images_with_an_unusual_suffix_are_not_their_own_side_files(holding):
    dataset = imagedata.open(holding("a/0.img", "a/1.img"), [("a/1.img", 3), ("a/0.img", 4)])
    assert sets.is_sample(dataset[0][0], 1) and dataset.columns == []


@pytest.mark.parametrize("form", ["{:.2f}", "{:.18e}", "{:.0E}"])
def test_columns_of_0_and_1_are_a_vector_however_the_numbers_are_written(tmp_path, form):
    zero, one = map(form.format, (0, 1))
    members = sets.named("a.png", "b.png") | {
        "a.csv": f"file,x,y\na.png,{zero},{one}\nb.png,{one},{one}".encode()
    }
    sets.write_folder(tmp_path, members)
    assert imagedata.open(tmp_path, tmp_path / "a.csv").labels.tolist() == [[0, 1], [1, 1]]
