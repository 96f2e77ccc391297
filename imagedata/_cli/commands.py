"""The commands: each opens its sources, calls one function, and prints the result."""

import dataclasses
import enum
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from imagedata import _inspection as inspection
from imagedata import _opening, _packing
from imagedata import transforms as T
from imagedata._cli import demo as demonstration
from imagedata._cli import reports
from imagedata._cli.flags import OpenOptions, with_open_flags, with_scan_flags
from imagedata._dataset import Dataset
from imagedata._errors import ArgumentError, DestinationExistsError, printable
from imagedata._lists import clean as clean_lists
from imagedata._sampling import share_of_cores
from imagedata._storage import urls

app = typer.Typer(
    help="Train from images where they lie.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # a traceback with its variables would show storage options
)


class Steps(enum.StrEnum):
    NONE = "none"
    TRAIN = "train"
    EVAL = "eval"


Source = Annotated[str, Argument(help="A path or URL: a folder, an archive, shards, a glob or a range.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Threads = Annotated[int | None, Option(min=1, help="By default, as many as there are cores.")]
Transform = Annotated[Steps, Option(help="train: a random crop and flip. eval: a resize and centre crop.")]
Size = Annotated[int, Option(min=1, help="The side of the transform's output.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is there.")]


def _open(sources: list[str], options: OpenOptions, **more: Any) -> list[Dataset]:
    options = dict(options)
    if (unlabelled := options.pop("no_labels", False)) and "labels" in options:
        raise ArgumentError("give either --labels or --no-labels")
    each: list[OpenOptions] = [{"labels": False} if unlabelled else {} for _ in sources]
    for name in options.keys() & {"labels", "masks", "boxes"}:
        if len(given := options.pop(name)) != len(sources):
            raise ArgumentError(
                f"give --{name} once for each source: there are {len(sources)}, and {len(given)} of --{name}"
            )
        each = [own | {name: value} for own, value in zip(each, given, strict=True)]
    return [
        _opening.open(source, **(options | more | own)) for source, own in zip(sources, each, strict=True)
    ]


def _print(result: dict[str, Any], as_json: bool, as_text: Callable[[Any], str]) -> None:
    print(json.dumps(result, indent=2) if as_json else as_text(result))


def _require_free(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise DestinationExistsError(f"{path} exists. Choose another name, or pass --overwrite.")
    if not path.parent.is_dir():
        raise ArgumentError(f"{path.parent} is not a folder. Make it, or choose another place.")


@app.command()
def demo(
    save: Annotated[Path | None, Option(help="Keep the zip here.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Draw a small labelled set, zip it, and load it through worker processes."""
    if save:
        _require_free(save, overwrite)
    _print(demonstration.run(save), as_json, reports.format_demo)


@app.command()
@with_open_flags
def describe(
    source: Source,
    sample: Annotated[int, Option(min=0, help="How many images to decode.")] = 500,
    as_json: Json = False,
    *,
    options: OpenOptions,
) -> None:
    """Show the format, samples, classes, sizes, and each channel's mean and std."""
    (dataset,) = _open([source], options)
    _print(
        inspection.describe(dataset, sample, options.get("mode") or "RGB"),
        as_json,
        reports.format_description,
    )


@app.command()
@with_open_flags
def verify(
    sources: Annotated[list[str], Argument(help="One source, or several to look for leaks between them.")],
    clean: Annotated[
        Path | None, Option(help="Write a list of the first source's sound samples here.")
    ] = None,
    overwrite: Overwrite = False,
    threads: Threads = None,
    as_json: Json = False,
    *,
    options: OpenOptions,
) -> None:
    """Decode everything; list bad samples, duplicates and leaks. Exits with 1 if it finds any."""
    if clean:
        _require_free(clean, overwrite)
    findings, sound = inspection.verify(
        _open(sources, options, _adapter=_opening.AdapterOptions(keep_unpaired=True)), threads
    )
    if clean:
        with clean.open("w", encoding="utf-8-sig", newline="") as out:  # with a BOM, or Excel misreads it
            clean_lists.write(out, map(sound.key, range(len(sound))), sound.labels, sound.classes)
        findings["clean"] = {"path": str(clean), "samples": len(sound)}
    _print(findings, as_json, reports.format_findings)
    raise typer.Exit(0 if findings["ok"] else 1)


@app.command()
@with_open_flags
def preview(
    source: Source,
    output: Annotated[Path, Option("--output", "-o", help="The PNG to write.")] = Path("preview.png"),
    count: Annotated[int, Option(min=1, max=2500, help="How many samples.")] = 24,
    transform: Transform = Steps.NONE,
    size: Size = 224,
    seed: int = 0,
    overwrite: Overwrite = False,
    as_json: Json = False,
    *,
    options: OpenOptions,
) -> None:
    """Draw a labelled contact sheet of random samples."""
    _require_free(output, overwrite)
    (dataset,) = _open([source], options, transform=inspection.STEPS[transform](size))
    dataset.preview(count, seed=seed).save(output, "PNG")
    result = {"path": str(output), "samples": min(count, len(dataset))}
    _print(result, as_json, lambda _: f"Drew {result['samples']} samples into {printable(str(output))}")


@app.command()
@with_open_flags
def bench(
    source: Source,
    seconds: Annotated[float, Option(min=0, help="How long to load.")] = 10,
    transform: Transform = Steps.TRAIN,
    size: Size = 224,
    threads: Threads = None,
    as_json: Json = False,
    *,
    options: OpenOptions,
) -> None:
    """Measure images per second and the time per stage, and say what to change."""
    steps = inspection.STEPS[transform](size)
    if steps and options.get("dtype") != "uint8":
        steps.append(T.Normalize(0.5, 0.25))
    (dataset,) = _open([source], options, transform=steps)
    result = inspection.bench(dataset, seconds, threads)
    _print(result, as_json, lambda _: reports.format_speed(result, dataset.stats()))


@app.command()
@with_scan_flags
def index(
    source: Source,
    folder: Annotated[str, Argument(help="A path or URL that all nodes can read. Jobs pass it as index=.")],
    processes: Threads = None,
    as_json: Json = False,
    *,
    options: OpenOptions,
) -> None:
    """Scan a source's files ahead of time, into a folder that nodes share."""
    indexer = _opening.Indexer(source, folder, **options)
    _print(indexer.run_in_processes(processes or share_of_cores()), as_json, reports.format_index_result)


@app.command()
@with_open_flags
def pack(
    source: Source,
    destination: Annotated[str, Argument(help="A path or URL ending in .zip, .tar, .parquet or .tfrecord.")],
    shards: Annotated[int | None, Option(min=1, help="Write this many files.")] = None,
    resize: Annotated[int | None, Option(min=1, help="Shrink larger images to this shorter side.")] = None,
    quality: Annotated[int, Option(min=1, max=100, help="Of resized JPEGs.")] = 90,
    overwrite: Overwrite = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only estimate the size.")] = False,
    as_json: Json = False,
    *,
    options: OpenOptions,
) -> None:
    """Write a dataset as zip, tar, Parquet or TFRecord."""
    # One storage's options mean nothing to another, and may be secrets.
    shared = urls.scheme(source) in ("", urls.scheme(destination))
    storage_options = options.get("storage_options")
    read = (source, *options.get("labels", ()), options.get("index") or "")
    reads_remote = any(map(urls.scheme, read))
    (dataset,) = _open([source], options, storage_options=storage_options if reads_remote else None)
    packed = _packing.pack(
        dataset,
        destination,
        shards=shards,
        resize=resize,
        quality=quality,
        overwrite=overwrite,
        dry_run=dry_run,
        storage_options=storage_options if shared else None,
    )
    result = dataclasses.asdict(packed) | {
        "files": list(map(urls.for_display, packed.files)),
        "dry_run": dry_run,
    }
    _print(result, as_json, reports.format_pack_result)
