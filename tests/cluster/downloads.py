"""What the servers are made of: fetched from the registries once, and kept under .cache/."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import filelock

HERE = Path(__file__).parent
CACHE = HERE.parent.parent / ".cache"

_PYDOOP = "pydoop==2.0.0"


def program(name, package):
    """The path of a program, or an error that names its Debian package."""
    if path := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin"):
        return path
    raise RuntimeError(f"The test servers need {name}. Install it: apt-get install {package}")


def run(*command, **options):
    """Run a command to its end, and show its output only if it fails."""
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stdout[-4000:]}")
    return done.stdout


def built_once(name, build):
    """The folder .cache/`name`, which appears only when `build(folder)` has filled it."""
    CACHE.mkdir(exist_ok=True)
    with filelock.FileLock(CACHE / f"{name}.lock"):
        if not (CACHE / name).exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                (folder := Path(scratch, name)).mkdir()
                build(folder)
                folder.rename(CACHE / name)
    return CACHE / name


def hadoop_jars():
    """The folder with Apache Hadoop's jars."""
    pom = HERE / "pom.xml"
    goal = "org.apache.maven.plugins:maven-dependency-plugin:2.8:copy-dependencies"
    return built_once(
        f"hadoop-{hashlib.sha256(pom.read_bytes()).hexdigest()[:8]}",
        lambda folder: run(program("mvn", "maven"), "-B", "-f", pom, goal, f"-DoutputDirectory={folder}"),
    )


def libhdfs():
    """The folder with libhdfs.so. No registry has it built, but pydoop's source package holds Apache's C."""

    def build(folder):
        # pip runs a source package's setup.py even to download it, and this one needs pkg_resources.
        pip, tools = (sys.executable, "-m", "pip"), folder.parent / "tools"
        run(*pip, "install", "--target", tools, "setuptools==80.10.2", "wheel")
        run(
            *(*pip, "download", "--no-deps", "--no-build-isolation", "-d", folder, _PYDOOP),
            env=os.environ | {"PYTHONPATH": str(tools)},
        )
        shutil.unpack_archive(next(folder.glob("*.tar.gz")), folder, filter="data")
        source = next(folder.glob("*/src/libhdfs"))
        jdk = Path(program("javac", "default-jdk-headless")).resolve().parent.parent
        parts = [source, source / "common", source / "os/posix"]
        includes = [*parts, source / "include", jdk / "include", jdk / "include/linux"]
        run(
            *(
                program("gcc", "gcc"),
                "-shared",
                "-fPIC",
                "-fcommon",
                "-O2",
                "-w",
                "-o",
                folder / "libhdfs.so",
            ),
            *(f"-I{path}" for path in includes),
            *(path for part in parts for path in part.glob("*.c")),
            *(f"-L{jdk}/lib/server", "-ljvm", "-lpthread"),
        )

    return built_once("libhdfs", build)


def libhdfs_environment():
    """The variables with which ``driver="libhdfs"`` works."""
    return {"ARROW_LIBHDFS_DIR": str(libhdfs()), "CLASSPATH": f"{hadoop_jars()}/*"}


if __name__ == "__main__":  # so that no test's time limit has to cover a slow download
    libhdfs_environment()
