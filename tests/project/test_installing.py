"""Each way to install gives a demo that runs."""

import json
import shutil
import sys
import sysconfig
import zipfile

import pytest

from tests.programs import ROOT, run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the package's files as they are now, so that building leaves this tree alone."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in ("imagedata", "scripts"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    for name in ("LICENSE", "MANIFEST.in", "README.md", "pyproject.toml", "setup.cfg", "setup.py"):
        shutil.copy(ROOT / name, folder)
    git = (
        "git",
        "-c",
        "user.name=Tester",
        "-c",
        "user.email=tester@example.org",
        "-c",
        "commit.gpgsign=false",
    )
    for command in (("init",), ("add", "."), ("commit", "--no-verify", "-m", "Add the package")):
        run(*git, *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def built(checkout):
    """What `make wheel` prints, after it has run the demo in a new environment."""
    return run(sys.executable, checkout / "scripts/wheel.py").stdout


def demo_from(requirement, folder, **variables):
    """Installs only the package. Its dependencies, which the wheel's test installs, come from this environment."""
    target = folder / "installed"
    pip = (sys.executable, "-m", "pip", "install", "--no-deps", "--no-cache-dir", "--no-compile")
    run(*pip, "--target", target, requirement, **variables)
    # Without site.py, the editable install of this tree cannot stand in for a missing file.
    path = f"{target}:{sysconfig.get_path('platlib')}:{sysconfig.get_path('purelib')}"
    done = run(sys.executable, "-S", "-m", "imagedata", "demo", "--json", cwd=folder, PYTHONPATH=path)
    demo = json.loads(done.stdout)
    assert demo["samples"] == demo["stats"]["count"] > 0
    return demo["stats"]["pipeline"], done.stderr


def test_the_wheel_holds_its_libraries_and_their_licences_and_runs_on_the_kernel(checkout, built):
    """It is built from the source package, so that is whole too."""
    assert "kernel: decode" in built and list(checkout.glob("dist/*.tar.gz"))
    (path,) = checkout.glob("dist/*-cp311-abi3-*manylinux*.whl")
    with zipfile.ZipFile(path) as wheel:
        names = wheel.namelist()
        assert sum(name.endswith(".abi3.so") for name in names) == 3  # a build goes on without one that fails
        assert any(".libs/libjpeg-" in name for name in names)
        assert any(b"Independent JPEG" in wheel.read(name) for name in names if "/licenses/libjpeg/" in name)


def test_a_git_url_builds_the_kernel(checkout, tmp_path):
    """Without optimising, which takes most of the time, and which the wheel's test does."""
    (compiler := tmp_path / "cc").write_text('#!/bin/sh\nexec cc "$@" -O0\n')
    compiler.chmod(0o700)
    pipeline, log = demo_from(f"git+file://{checkout}", tmp_path, CC=str(compiler))
    assert "kernel: decode" in pipeline and not log


def test_without_a_compiler_pillow_decodes_and_the_remedy_is_given_once(checkout, tmp_path):
    pipeline, log = demo_from(f"git+file://{checkout}", tmp_path, CC=str(tmp_path / "no-compiler"))
    assert "Pillow" in pipeline and "kernel" not in pipeline
    assert log.count("apt install") == 1
