"""As much of the Hugging Face Hub's API as reading takes, for one dataset, "team/set", in one folder.

It is run by path with the folder, host and port.
"""

import hashlib
import sys
from pathlib import Path

from aiohttp import web

ROOT = Path(sys.argv[1])
API = "/api/datasets/team/set"
COMMIT = "1" * 40


def describe(path):
    about = {"path": str(path.relative_to(ROOT)), "type": "directory", "oid": COMMIT, "size": 0}
    if path.is_file():
        about |= {
            "type": "file",
            "oid": hashlib.sha1(path.read_bytes()).hexdigest(),
            "size": path.stat().st_size,
        }
    return about


def missing(code):
    return web.json_response({"error": "Not found"}, status=404, headers={"X-Error-Code": code})


async def repository(request):
    return web.json_response({"id": "team/set", "sha": COMMIT})


async def tree(request):
    folder = ROOT / request.match_info["path"].strip("/")
    if not folder.is_dir():
        return missing("EntryNotFound")
    return web.json_response([describe(path) for path in folder.iterdir()])


async def paths_info(request):
    paths = [ROOT / path for path in (await request.post()).getall("paths")]
    return web.json_response([describe(path) for path in paths if path.exists()])


async def download(request):
    if "gated" in request.match_info["path"]:
        return web.json_response({"error": "Access to this dataset is restricted"}, status=403)
    path = ROOT / request.match_info["path"]
    return web.FileResponse(path) if path.is_file() else missing("EntryNotFound")


async def other(request):
    return missing("RepoNotFound")


app = web.Application()
app.router.add_get(API, repository)
app.router.add_get(API + "/revision/main", repository)
app.router.add_get(API + "/tree/main{path:.*}", tree)
app.router.add_post(API + "/paths-info/main", paths_info)
app.router.add_get("/datasets/team/set/resolve/main/{path:.*}", download)
app.router.add_route("*", "/{path:.*}", other)
web.run_app(app, host=sys.argv[2], port=int(sys.argv[3]), access_log=None)
