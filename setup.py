"""Builds the C kernel. Everything else is in setup.cfg."""

import sys
from glob import glob

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

kernel = Extension(
    "imagedata._images._kernel",
    sources=sorted(glob("imagedata/_images/csrc/*.c")),
    depends=sorted(glob("imagedata/_images/csrc/*.h")),
    libraries=["jpeg", "deflate", "m"],
    define_macros=[("Py_LIMITED_API", "0x030B0000")],
    py_limited_api=True,
    # Contracting a * b + c would make the pixels depend on the processor.
    extra_compile_args=["-std=gnu11", "-O3", "-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden"],
    # Without a compiler or libjpeg, the package still installs and decodes through Pillow.
    optional=True,
)


class BuildKernel(build_ext):
    """Only PNGs need libdeflate, so without it the kernel is built for all else."""

    def build_extension(self, extension: Extension) -> None:
        try:
            super().build_extension(extension)
        except (CompileError, LinkError):
            print("Trying without libdeflate, which leaves PNGs to Pillow", file=sys.stderr)
            extension.libraries.remove("deflate")
            extension.define_macros.append(("WITHOUT_LIBDEFLATE", "1"))
            self.force = True
            super().build_extension(extension)


setup(
    ext_modules=[kernel],
    cmdclass={"build_ext": BuildKernel},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
