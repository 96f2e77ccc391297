"""Builds the C extensions. Everything else is in setup.cfg."""

from glob import glob

from setuptools import Extension, setup

KERNEL = "imagedata/_images/csrc"
OPTIONS = {
    "include_dirs": [KERNEL],
    "depends": sorted(glob(f"{KERNEL}/*.h")),
    "define_macros": [("Py_LIMITED_API", "0x030B0000")],
    "py_limited_api": True,
    # Contracting a * b + c would make the pixels depend on the processor. Debugging information would slow the build.
    "extra_compile_args": [
        "-std=gnu11",
        "-O3",
        "-g0",
        "-ffp-contract=off",
        "-fno-math-errno",
        "-fvisibility=hidden",
    ],
    # Without a compiler or libjpeg, the package still installs and decodes through Pillow.
    "optional": True,
}

extensions = [
    Extension("imagedata._images._kernel", sorted(glob(f"{KERNEL}/*.c")), libraries=["jpeg", "m"], **OPTIONS),
    Extension("imagedata._storage._read_spans", ["imagedata/_storage/csrc/read_spans.c"], **OPTIONS),
    Extension(
        "imagedata._formats._zip_members",
        ["imagedata/_formats/csrc/zip_members.c", f"{KERNEL}/checksums.c"],
        **OPTIONS,
    ),
]

setup(ext_modules=extensions, options={"bdist_wheel": {"py_limited_api": "cp311"}})
