"""Builds the C kernel. Everything else is in setup.cfg."""

from glob import glob

from setuptools import Extension, setup

kernel = Extension(
    "imagedata._images._kernel",
    sources=sorted(glob("imagedata/_images/csrc/*.c")),
    depends=sorted(glob("imagedata/_images/csrc/*.h")),
    libraries=["jpeg", "m"],
    define_macros=[("Py_LIMITED_API", "0x030B0000")],
    py_limited_api=True,
    # Contracting a * b + c would make the pixels depend on the processor. Debugging information would slow the build.
    extra_compile_args=[
        "-std=gnu11",
        "-O3",
        "-g0",
        "-ffp-contract=off",
        "-fno-math-errno",
        "-fvisibility=hidden",
    ],
    # Without a compiler or libjpeg, the package still installs and decodes through Pillow.
    optional=True,
)

setup(ext_modules=[kernel], options={"bdist_wheel": {"py_limited_api": "cp311"}})
