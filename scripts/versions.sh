#!/bin/sh
# The quick tests on the oldest Python with the oldest dependencies that setup.cfg allows, and on the newest
# Python with the newest, and the trainers' tests on their oldest versions:
# scripts/versions.sh [oldest] [newest] [trainers]
# uv takes each Python from PATH, or else downloads it.
set -eu
cd "$(dirname "$0")/.."
oldest=$(sed -n 's/^python_requires = >=//p' setup.cfg)
newest=$(sed -n 's/.*Programming Language :: Python :: \(3\.[0-9]*\)$/\1/p' setup.cfg | tail -n 1)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"${PYTHON:-python3}" -m venv "$work/tools"
"$work/tools/bin/pip" install --quiet uv
uv="$work/tools/bin/uv"

copy_to() { # since each Python builds its own kernel in place
    mkdir "$work/$1"
    git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$work/$1"
}

check() { # Python's version, and uv's resolution
    copy_to "$2"
    (
        cd "$work/$2"
        "$uv" venv --quiet --python "$1" || {
            echo "Put python$1 on PATH, with its headers: from your system, pyenv or conda-forge." >&2
            exit 1
        }
        "$uv" pip install --python .venv --resolution "$2" --editable .
        "$uv" pip install --python .venv --quiet --requirement tests/requirements.txt
        touch .venv/.installed .venv/.tools
        make quick ARGS="--hypothesis-profile full -m 'not cluster and not frameworks' --ignore tests/project/test_installing.py"
    )
}

# Older ones are refused when they resume, by imagedata/torch/_lightning.py and _accelerate.py.
check_trainers() {
    copy_to trainers
    (
        cd "$work/trainers"
        "$uv" venv --quiet --python "$oldest"
        "$uv" pip install --python .venv --quiet --editable . --requirement tests/requirements.txt \
            "lightning==2.5.3" "pytorch-lightning==2.5.3" "accelerate==1.15.0" timm torchdata transformers
        .venv/bin/pytest tests/torch/test_lightning.py tests/torch/test_trainers.py
    )
}

[ $# -gt 0 ] || set -- oldest newest trainers
for end in "$@"; do
    case "$end" in
    oldest) check "$oldest" lowest-direct ;;
    newest) check "$newest" highest ;;
    trainers) check_trainers ;;
    *) echo "usage: $0 [oldest] [newest] [trainers]" >&2 && exit 2 ;;
    esac
done
