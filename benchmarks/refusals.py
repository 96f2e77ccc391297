"""How soon each limit refuses, in a process whose memory is capped: python -m benchmarks.refusals"""

import io
import resource
import struct
import zipfile
from pathlib import Path
from typing import Any

from PIL import Image

import imagedata
from benchmarks import large_zip, sets
from benchmarks.measuring import in_new_process, megabytes, timed

_CAP = 1 << 30


def refusal(limit: str, source: Path, options: dict[str, Any]) -> str:
    def attempt() -> str:
        try:
            imagedata.open(source, **options)[0]
        except imagedata.Error as error:
            return str(error)
        return "nothing"

    resource.setrlimit(resource.RLIMIT_DATA, (_CAP, _CAP))
    cost, message = timed(attempt)
    if f"limits={{{limit!r}" not in message:
        raise ValueError(f"{limit} did not refuse. What was raised: {message}")
    return f"{cost.wall:.3f} | {megabytes('VmHWM'):.0f}"


def cases(scratch: Path) -> list[tuple[str, str, Path, dict[str, Any]]]:
    Image.new("RGB", (8, 8)).save(out := io.BytesIO(), "JPEG")
    image = out.getvalue()
    sides = image.index(b"\xff\xc0") + 5
    huge = image[:sides] + struct.pack(">2H", 60_000, 60_000) + image[sides + 4 :]
    huge_folder = sets.write_folder(scratch / "huge", [huge], 1)
    with (
        zipfile.ZipFile(bomb := scratch / "bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("zeros.jpg", "w", force_zip64=True) as member,
    ):
        for _ in range(1100):
            member.write(bytes(1 << 20))
    many, _ = large_zip.write(scratch / "many.zip", large_zip.IMAGENET)
    (line := scratch / "line.txt").write_bytes(b"x" * 200_000_000)
    sets.write_folder(scratch.joinpath("deep", *"d" * 100), [image], 1)
    return [
        ("pixels", "a JPEG that claims 60,000 x 60,000", huge_folder, {}),
        ("member_bytes", "a member that inflates to 1.15 GB", bomb, {}),
        ("members", "1,281,167 members, with the limit at a million", many, {"limits": {"members": 10**6}}),
        ("line_length", "a list file with a line of 200 MB", huge_folder, {"labels": line}),
        ("nesting", "100 folders within each other", scratch / "deep", {}),
    ]


def main() -> None:
    print("| limit | input | seconds | peak MB |\n" + "|---" * 4 + "|")
    with sets.scratch_folder() as scratch:
        for limit, what, source, options in cases(scratch):
            print(f"| `{limit}` | {what} | {in_new_process(refusal, limit, source, options)} |", flush=True)


if __name__ == "__main__":
    main()
