"""Build the source package and a wheel that holds its libraries, then run the demo from that wheel.

python scripts/wheel.py [FOLDER]
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).parent.parent
TOOLS = ("auditwheel", "build", "patchelf", "wheel")


def run(*command: str | Path, cwd: Path | None = None) -> str:
    path = f"{Path(command[0]).parent}{os.pathsep}{os.environ['PATH']}"  # auditwheel looks for patchelf there
    environment = os.environ | {"PATH": path, "PYTHONPATH": ""}
    done = subprocess.run(command, cwd=cwd, env=environment, text=True, capture_output=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def environment_with(folder: Path, *packages: str | Path) -> Path:
    """A new environment's Python."""
    venv.create(folder, with_pip=True, symlinks=True)
    run(folder / "bin/python", "-m", "pip", "install", "--no-compile", *packages)
    return folder / "bin/python"


def licence_files(library: Path) -> list[Path]:
    """As the system package that holds the library installed them."""
    if dpkg := shutil.which("dpkg-query"):
        package = run(dpkg, "--search", f"*/{library.name}").partition(":")[0]
        return [Path("/usr/share/doc", package, "copyright")]
    if rpm := shutil.which("rpm"):
        return list(map(Path, run(rpm, "--query", "--licensefiles", "--file", library).splitlines()))
    sys.exit(f"The licence of {library} is found through dpkg or rpm. Build the wheel on a system with one.")


def add_licences(unpacked: Path) -> None:
    bundled = list(unpacked.glob("*.libs/*"))
    ldconfig = shutil.which("ldconfig") or "/sbin/ldconfig"
    installed = {Path(path).resolve() for path in re.findall(r"=> (\S+)", run(ldconfig, "--print-cache"))}
    for library in bundled:
        name = re.sub(r"-[0-9a-f]{8}(?=\.so)", "", library.name)  # auditwheel adds a hash
        files = next((licence_files(path) for path in installed if path.name == name), None)
        if not files:
            sys.exit(f"No licence was found for {name}, which the wheel would hold.")
        folder = next(unpacked.glob("*.dist-info")) / "licenses" / name.partition(".")[0]
        folder.mkdir(parents=True)
        for file in files:
            shutil.copy(file, folder)


def build(scratch: Path, destination: Path) -> Path:
    python = environment_with(scratch / "tools", *TOOLS)
    run(python, "-m", "build", "--outdir", scratch / "plain", ROOT, cwd=scratch)
    # This fails if the kernel, which setup.py treats as optional, did not compile.
    run(
        python,
        "-m",
        "auditwheel",
        "repair",
        "--strip",
        "-w",
        scratch,
        *scratch.glob("plain/*.whl"),
        cwd=scratch,
    )
    (repaired,) = scratch.glob("*.whl")
    run(python, "-m", "wheel", "unpack", "--dest", scratch / "unpacked", repaired, cwd=scratch)
    (unpacked,) = scratch.glob("unpacked/*")
    add_licences(unpacked)
    destination.mkdir(parents=True, exist_ok=True)
    run(python, "-m", "wheel", "pack", "--dest-dir", destination, unpacked, cwd=scratch)
    shutil.copy(next(scratch.glob("plain/*.tar.gz")), destination)
    return destination / repaired.name


def main() -> None:
    destination = Path(sys.argv[1] if len(sys.argv) > 1 else ROOT / "dist").resolve()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        wheel = build(scratch, destination)
        python = environment_with(scratch / "user", wheel)
        demo = json.loads(run(python, "-m", "imagedata", "demo", "--json", cwd=scratch))
    print(demo["table"])
    if not demo["stats"]["pipeline"].startswith("kernel"):
        sys.exit("The demo did not run on the kernel.")
    print(wheel)


if __name__ == "__main__":
    main()
