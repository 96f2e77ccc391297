import http.server
import json
import os
import pickle
import threading

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import imagedata
from tests import sets

IMAGES = [sets.png(i) for i in range(6)]


def is_right(dataset, numbers=range(6)):
    copy = pickle.loads(pickle.dumps(dataset))
    return all(sets.is_sample(image, i) for i, (image, _) in zip(numbers, copy, strict=True))


@pytest.fixture
def paths(tmp_path):
    members = {f"photos/{i}.png": image for i, image in enumerate(IMAGES)}
    return [str(sets.write_folder(tmp_path, members) / name) for name in members]


@pytest.mark.parametrize("form", ["paths", "relative", "file URLs", "lists", "bytes", "both"])
def test_a_column_holds_paths_or_bytes(tmp_path, monkeypatch, paths, form):
    cells = {
        "paths": paths,
        "relative": [os.path.relpath(path, tmp_path) for path in paths],
        "file URLs": [f"file://{path}" for path in paths],
        "lists": [[path] for path in paths],
        "bytes": IMAGES,
        "both": [{"bytes": IMAGES[i] if i % 2 else None, "path": paths[i]} for i in range(6)],
    }[form]
    monkeypatch.chdir(tmp_path)
    dataset = imagedata.open(pa.table({"id": range(6), "photo": cells, "label": list("bab" * 2)}))
    monkeypatch.chdir("/")
    assert is_right(dataset) and (dataset.classes, dataset.labels.tolist()) == (["a", "b"], [1, 0, 1] * 2)
    assert dataset.key(2).endswith("#2" if form == "bytes" else "photos/2.png")
    assert dataset.column("id").tolist() == list(range(6)) and dataset.sizes.tolist() == [[6, 8]] * 6
    assert sum(len(labels) for _, labels in imagedata.Loader(dataset, 4, shuffle=True, shuffle_buffer=4)) == 6


def test_a_state_fits_a_table_with_the_same_images_and_no_other():
    def load(*chunks):
        return imagedata.Loader(imagedata.open(pa.table({"image": pa.chunked_array(chunks)})), 2)

    state = load(IMAGES).state_dict()
    load(IMAGES[:2], IMAGES[2:]).load_state_dict(state)
    with pytest.raises(ValueError, match="saved on another dataset"):
        load(IMAGES[::-1]).load_state_dict(state)


def test_two_tables_of_one_shape_keep_their_own_images(tmp_path):
    for numbers in (range(6), range(5, -1, -1)):
        table = pa.table({"image": [IMAGES[i] for i in numbers]})
        assert is_right(imagedata.open(table, cache=tmp_path, decoded_cache=True), numbers)


def test_masks_and_boxes_come_from_columns_or_folders(tmp_path, paths):
    masks = {f"masks/{i}.png": sets.encoded(np.full((6, 8), i, np.uint8)) for i in range(6)}
    sets.write_folder(tmp_path, masks)
    table = pa.table({"file": paths, "truth": [str(tmp_path / name) for name in masks]})
    with pytest.raises(imagedata.SourceError, match="'file', 'truth' could each be the image"):
        imagedata.open(table)
    assert (imagedata.open(table, mask_field="truth")[4][1] == 4).all()
    assert (imagedata.open(table.select(["file"]), masks=tmp_path / "masks")[3][1] == 3).all()
    table = pa.table(
        {"file": paths, "objects": [{"bbox": [[1, 1, 2, 2]], "category": [i]} for i in range(6)]}
    )
    assert imagedata.open(table, box_field="objects", box_format="xyxy")[5][1]["labels"].tolist() == [5]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (["gone.png"], "does not exist"),
        (None, "holds no image"),
        (["a.png", "b.png"], "holds 2 images"),
        (["/"], "folder"),
    ],
)
def test_an_error_names_its_row(paths, cell, cause):
    table = pa.table({"image": [paths[:1], cell, paths[2:3]]})
    with pytest.raises(imagedata.Error, match=f"the table, row 1: .*{cause}"):
        list(imagedata.open(table))
    if cause != "folder":
        batches = list(imagedata.Loader(imagedata.open(table, on_error="skip"), 3))
        assert sets.is_sample(batches[0][0][-1], 2)


@pytest.mark.parametrize(
    "url",
    ["reference://a.png", "data:image/png;base64,AA", "zip://a.png::b.zip", "simplecache::file:///a.png"],
)
def test_a_cell_cannot_choose_any_back_end(paths, url):
    with pytest.raises(imagedata.SourceError, match="row 1: .* is not followed"):
        imagedata.open(pa.table({"image": [paths[0], url]}))


def test_a_table_without_images_or_rows_is_refused():
    with pytest.raises(imagedata.SourceError, match="no column holds images.*labels="):
        imagedata.open(pa.table({"id": ["a"], "label": [1]}))
    with pytest.raises(ValueError, match="no rows"):
        imagedata.open(pa.table({"image": pa.array([], pa.string())}))


def test_a_list_may_be_one_json_array_whose_cells_are_lists_of_one(tmp_path, paths):
    records = [{"images": [f"{i}.png"], "label": i} for i in (3, 1)]
    (listed := tmp_path / "list.json").write_text(json.dumps(records, indent=2))
    assert is_right(imagedata.open(tmp_path / "photos", listed), (3, 1))
    listed.write_text(json.dumps([*records, {"images": ["0.png", "2.png"], "label": 0}]))
    with pytest.raises(imagedata.SourceError, match="row 3: its cell holds 2 images"):
        imagedata.open(tmp_path / "photos", listed)


@pytest.mark.frameworks
def test_the_tables_of_pandas_polars_and_hugging_face(tmp_path, paths):
    import datasets
    import pandas as pd
    import polars as pl

    columns = {"image": paths, "label": [0, 1] * 3}
    assert is_right(imagedata.open(pl.DataFrame(columns)))
    assert is_right(imagedata.open(pd.DataFrame(columns).iloc[[4, 1]]), (4, 1))
    for cell in (Image.open(paths[0]), sets.pixels(0)):
        with pytest.raises(imagedata.Error, match=r"imagedata\.pack"):
            imagedata.open(pd.DataFrame({"image": [cell, cell]}))
    with pytest.raises(TypeError, match="into a DataFrame"):
        imagedata.open(columns)
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=["b", "a"]))
    (whole := datasets.Dataset.from_dict(columns, features)).save_to_disk(tmp_path / "saved")
    for source in (whole, datasets.load_from_disk(tmp_path / "saved")):
        dataset = imagedata.open(source.select([5, 0, 3]).rename_column("image", "photo"))
        assert is_right(dataset, (5, 0, 3)) and (dataset.classes, dataset.labels.tolist()) == (
            ["b", "a"],
            [1, 0, 1],
        )
    assert IMAGES[0] not in pickle.dumps(dataset)
    with pytest.raises(TypeError, match="one of its splits"):
        imagedata.open(datasets.DatasetDict(train=whole))


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.keys.append(self.headers["X-Api-Key"])
        self.send_response(302 if "moved" in self.path else 200)
        self.send_header("Location", f"{self.server.other}/0.png")
        self.send_header("Content-Length", len(IMAGES[0]))
        self.end_headers()
        self.wfile.write(IMAGES[0])

    def log_message(self, *_):
        pass


@pytest.mark.cluster
def test_a_header_goes_to_its_own_host_alone(tmp_path, cache_folder):
    servers = [http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
    own, other = (f"http://127.0.0.1:{server.server_port}" for server in servers)
    for server in servers:
        server.keys, server.other = [], other
        threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        table = pa.table({"url": [f"{own}/a.png?signature=secret", f"{own}/moved.png", f"{other}/b.png"]})
        login = {"headers": {"X-Api-Key": "key"}}
        for options in (login, {"http": login}):
            with pytest.raises(ValueError, match="several hosts"):
                imagedata.open(table, storage_options=options)
        assert is_right(imagedata.open(table, storage_options={own: login}), [0] * 3)
        assert is_right(imagedata.open(table[:2], storage_options=login), [0] * 2)
        assert (set(servers[0].keys), set(servers[1].keys)) == ({"key"}, {None})
        assert not any(b"secret" in path.read_bytes() for path in cache_folder.rglob("*") if path.is_file())
        with pytest.raises(imagedata.SourceError):
            imagedata.open(sets.write_folder(tmp_path, sets.tree()), table)
    finally:
        for server in servers:
            server.shutdown()
            server.server_close()
