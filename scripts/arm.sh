#!/bin/sh
# Builds the kernel for aarch64, and runs its tests there under qemu: scripts/arm.sh [pytest's arguments]
# They compare the NEON code with the portable code, with Pillow and with reference.py. qemu says nothing about speed.
# Debian's aarch64 Python and libjpeg are unpacked into build/arm, and nothing of them is installed.
set -eu
cd "$(dirname "$0")/.."
work=$PWD/build/arm
root=$work/root

if [ ! -e "$work/ready" ]; then
    rm -rf "$work" && mkdir -p "$work"
    mmdebstrap --quiet --variant=extract --architectures=arm64 --skip=check/qemu \
        --include=python3.11-minimal,libpython3.11-stdlib,libpython3.11-dev,libjpeg62-turbo-dev,libstdc++6 bookworm "$root"
    "${PYTHON:-python3}" -m venv "$work/tools"
    "$work/tools/bin/pip" install --quiet uv
    sed -n '/^install_requires/,/^[^ ]/s/^ \+//p' setup.cfg | cat - tests/requirements.txt >"$work/requirements.txt"
    "$work/tools/bin/uv" pip install --quiet --system-certs --target "$work/packages" --python-version 3.11 \
        --python-platform aarch64-manylinux_2_36 --requirement "$work/requirements.txt"
    touch "$work/ready"
fi

# In a copy, so that this machine's own kernel stays.
rm -rf "$work/project" && mkdir "$work/project"
git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$work/project"
cd "$work/project"
build() {
    aarch64-linux-gnu-gcc --sysroot="$root" -shared -fPIC -Wall -Wextra -Werror -std=gnu11 -O3 -ffp-contract=off -fno-math-errno \
        -DPy_LIMITED_API=0x030B0000 -I"$root/usr/include/python3.11" -Iimagedata/_images/csrc "$@"
}
build imagedata/_images/csrc/*.c -ljpeg -lm -o imagedata/_images/_kernel.abi3.so
build imagedata/_storage/csrc/read_spans.c -o imagedata/_storage/_read_spans.abi3.so
build imagedata/_formats/csrc/zip_members.c imagedata/_images/csrc/checksums.c -o imagedata/_formats/_zip_members.abi3.so

# An emulated Python cannot start another, so the tests that do are left out.
PYTHONPATH=$work/packages exec qemu-aarch64 -cpu neoverse-n1 -L "$root" "$root/usr/bin/python3.11" -m pytest \
    tests/images/test_kernel.py tests/images/test_ops.py tests/images/test_png.py tests/images/test_chunks.py \
    tests/formats/test_zip_members.py tests/storage/test_local_reads.py \
    -m "not frameworks" -k "not without_the_kernel" "$@"
