"""The manual's examples run, each page as one program, with its made-up addresses pointed at real servers."""

import re
import shlex

import lmdb
import pytest

import imagedata
from tests import drawing, programs, sets

PAGES = [programs.ROOT / "README.md", *sorted((programs.ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def write_text_lines(folder):
    with lmdb.open(str(folder)) as database, database.begin(write=True) as writer:
        writer.put(b"num-samples", b"8")
        for n in range(1, 9):
            writer.put(b"image-%09d" % n, sets.encoded(sets.pixels(n, (40, 100 + 5 * n))))
            writer.put(b"label-%09d" % n, b"line %d" % n)


@pytest.fixture(scope="module")
def pets(tmp_path_factory, hdfs, s3):
    members = {}
    for number, (split, name, i) in enumerate(
        (s, c, i) for s in ("train", "val") for c in sets.CLASSES for i in range(24)
    ):
        members[f"{split}/{name}/{i}.jpg"] = sets.encoded(sets.pixels(number, (40, 50)), "JPEG")
    path = sets.write_zip(tmp_path_factory.mktemp("pets") / "pets.zip", members)
    for name in ("pets.zip", "imagenet.zip"):
        hdfs.put(path, f"/data/{name}")
    s3.fs.put(str(path), "bucket/imagenet.zip")
    return members


@pytest.mark.cluster
@pytest.mark.frameworks
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_the_pages_examples_run(tmp_path, hdfs, s3, pets, page):
    sets.write_zip(tmp_path / "pets.zip", pets)
    sets.write_folder(tmp_path / "pets", pets)
    (tmp_path / "train.csv").write_text("file,label\ntrain/cat/0.jpg,cat\n")
    sets.write_zip(tmp_path / "scenes.zip", drawing.members())
    sizes = {"LR/{}x4.png": (48, 56), "HR/{}.png": (192, 224)}
    pairs = {
        name.format(n): sets.encoded(sets.pixels(n, size)) for name, size in sizes.items() for n in range(8)
    }
    sets.write_zip(tmp_path / "pairs.zip", pairs)
    sets.write_tar(tmp_path / "captioned.tar", sets.captioned(12))
    write_text_lines(tmp_path / "lines.lmdb")
    (tmp_path / "train.txt").write_text("train/cat/0.jpg 1\n")
    profile = "[profile training]\nendpoint_url={endpoint_url}\naws_access_key_id={key}\naws_secret_access_key={secret}"
    (tmp_path / "aws").write_text(profile.format(**s3.options))
    variables = programs.SPARK | {
        "HADOOP_CONF_DIR": str(hdfs.conf_dir),
        "AWS_CONFIG_FILE": str(tmp_path / "aws"),
    }

    def placed(text):
        text = text.replace('"namenode", 8020', f'"{hdfs.host}", {hdfs.port}').replace(
            "/scratch", str(tmp_path)
        )
        return text.replace("hdfs://namenode:8020", hdfs.url)

    for line in "".join(blocks(page, "sh")).splitlines():
        if line.startswith("imagedata "):
            arguments = shlex.split(placed(line), comments=True)[1:]
            programs.run(programs.BIN / "imagedata", *arguments, cwd=tmp_path, **variables)
    program = "\n".join(["import imagedata", *map(placed, blocks(page, "python")), "print('the end')"])
    assert programs.python(tmp_path, program, cwd=tmp_path, **variables).stdout.endswith("the end\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_the_api_page_names_all_that_is_public():
    text = (programs.ROOT / "docs/api.md").read_text()
    for owner in (imagedata.Dataset, imagedata.Loader):
        assert [name for name in vars(owner) if not name.startswith("_") and f"`{name}" not in text] == []
    assert [name for name in imagedata.__all__ if f"{name}`" not in text] == []
