"""Our Huffman decoder is used only with a libjpeg that gives the right pixels from it."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

from imagedata._images import _kernel
from tests.images.making import chw, encode, noise, opened
from tests.programs import python, run

DECODE = """
    import sys
    import numpy as np
    from imagedata._images import _kernel
    from tests.images.making import decode
    np.save(sys.argv[2], decode(open(sys.argv[1], "rb").read()))
    print(_kernel.HUFFMAN)
"""


def test_the_installed_libjpeg_passes_the_self_test():
    assert _kernel.HUFFMAN == "own"


def test_a_libjpeg_that_behaves_otherwise_decodes_alone(tmp_path):
    library = next(
        line.split()[2] for line in run("ldd", _kernel.__file__).stdout.splitlines() if "libjpeg" in line
    )
    shim, source = tmp_path / "other.so", Path(__file__).with_name("other_libjpeg.c")
    run(
        "cc", "-shared", "-fPIC", f"-I{sys.base_prefix}/include", f'-DLIBRARY="{library}"', "-o", shim, source
    )
    (file := tmp_path / "noise.jpg").write_bytes(encode(Image.fromarray(noise(115, 153)), "JPEG", quality=95))

    done = python(tmp_path, DECODE, file, tmp_path / "pixels.npy", LD_PRELOAD=str(shim))

    assert done.stdout.strip() == "libjpeg"
    np.testing.assert_array_equal(np.load(tmp_path / "pixels.npy"), chw(opened(file.read_bytes())))
