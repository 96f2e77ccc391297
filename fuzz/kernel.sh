#!/bin/sh
# Fuzz the C kernel under ASan and UBSan: fuzz/kernel.sh [seconds] [all|ops|seek|png]
# The second argument chooses the starting inputs: small images with many ops, JPEGs that get a seek entry, or PNGs.
# Needs clang with its sanitizer runtimes, and zlib (Debian: clang libclang-rt-dev zlib1g-dev).
# Findings land in build/fuzz-kernel/.
set -eu
cd "$(dirname "$0")/.."
work=build/fuzz-kernel
corpus=$work/${2:-all}
mkdir -p "$corpus"
"${PYTHON:-.venv/bin/python}" fuzz/kernel_seeds.py "$corpus" "${2:-all}"

# Tracing the comparisons in per-pixel loops would make each run ten times as long.
find imagedata/_images/csrc -name '*.c' ! -name 'module*.c' -exec \
    clang -g -O2 -std=gnu11 -ffp-contract=off -DFUZZING -fsanitize=fuzzer,address,undefined \
    -fno-sanitize-recover=all -fno-sanitize-coverage=trace-cmp -Iimagedata/_images/csrc -o "$work/target" fuzz/kernel.c \
    -ljpeg -lz -lm {} +
exec "$work/target" -max_total_time="${1:-600}" -timeout=10 -max_len=65536 -print_final_stats=1 \
    -artifact_prefix="$work/" "$corpus"
