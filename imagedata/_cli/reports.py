"""The commands' results for a person to read. Whatever came from a dataset goes through `printable`."""

from typing import Any

from imagedata._errors import printable
from imagedata._formats.field_names import quote
from imagedata._stats import Stats

_SHOWN = 20  # of each kind of finding
_BAR = 30

_COUNTED = {"masks": ("values in masks", "sampled pixels"), "boxes": ("classes of boxes", "boxes")}

_HEADINGS = {
    "duplicates": "images that occur more than once",
    "conflicts": "images that occur with different labels",
    "leaks": "images that are in more than one source",
}


def _format_bytes(count: int) -> str:
    power = min(max(len(str(count)) - 1, 0) // 3, 4)
    return f"{count / 1000**power:,.1f} {' kMGT'[power]}B" if power else f"{count} B"


def _format_shares(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count / sum(counts.values()):.0%}" for name, count in counts.items())


def format_description(about: dict[str, Any]) -> str:
    rows = {
        "source": about["source"],
        "format": f"{about['format']}, {about['files']:,} file{'s' * (about['files'] != 1)}",
        "samples": f"{about['samples']:,}",
        "bytes": "about " * about["bytes_estimated"] + _format_bytes(about["bytes"]),
        "labels": about["labels"],
    }
    if classes := about["classes"]:
        least, most = min(classes.values()), max(classes.values())
        kind, unit = _COUNTED.get(about["labels"], (about["labels"], "samples"))
        rows["labels"] = f"{len(classes):,} {kind}, of {least:,} to {most:,} {unit} each"
    lines = [f"{name:<10}{text}" for name, text in rows.items()] + _format_balance(classes or {})
    if about["labels_from"]:
        lines.append(f"{'':<10}from {printable(about['labels_from'])}")
    if about["columns"]:
        lines.append(f"{'columns':<10}{quote(about['columns'], 50)}")
    lines.append(f"\nIn {about['sampled']:,} sampled images")
    if about["bad"]:
        lines.append(f"{'bad':<10}{about['bad']:,}: run imagedata verify for the causes")
    if "mean" in about:
        lines += [
            f"{side:<10}{{min}} to {{max}}, median {{median}}".format(**about[side])
            for side in ("width", "height")
        ]
        lines += [f"{name:<10}{_format_shares(about[name])}" for name in ("encodings", "modes")]
        lines += [f"{name:<10}{tuple(about[name])}" for name in ("mean", "std")]
    return "\n".join(lines)


def _format_balance(classes: dict[str, int]) -> list[str]:
    rows = list(classes.items())
    if len(rows) > _SHOWN:  # the largest and the smallest
        rows.sort(key=lambda row: -row[1])
        rows = rows[: _SHOWN // 2] + rows[-_SHOWN // 2 :]
    most = max([*classes.values(), 1])
    lines = [
        f"{count:>18,}  {'#' * -(-_BAR * count // most):<{_BAR}}  {printable(name)}" for name, count in rows
    ]
    if len(rows) < len(classes):
        lines.insert(_SHOWN // 2, f"{'...':>18}  {len(classes) - len(rows):,} more")
    return lines


def format_findings(found: dict[str, Any]) -> str:
    several = len(found["sources"]) > 1

    def name(entry: dict[str, Any]) -> str:
        return printable(f"{entry['source']}: " * several + entry["key"])

    def section(heading: str, items: list[str]) -> list[str]:
        more = [f"... and {len(items) - _SHOWN:,} more; --json lists all"] * (len(items) > _SHOWN)
        return (
            [f"\n{len(items):,} {heading}", *(f"  {item}" for item in items[:_SHOWN] + more)] if items else []
        )

    lines = [f"{source['source']}: {source['samples']:,} samples" for source in found["sources"]]
    lines += section("bad samples", [f"{name(entry)}: {printable(entry['cause'])}" for entry in found["bad"]])
    lines += section("masks or annotations without an image", list(map(name, found.get("unpaired", ()))))
    boxes = [f"{name(entry)}: {entry['cause']}" for entry in found.get("boxes", ())]
    lines += section("images with a box that is cut or dropped", boxes)
    for kind, heading in _HEADINGS.items():
        label = (
            (lambda entry: printable(f" ({entry['label']})"))
            if kind == "conflicts" and "boxes" not in found
            else (lambda _: "")
        )
        groups = [
            " = ".join([name(entry) + label(entry) for entry in group[:4]] + ["..."] * (len(group) > 4))
            for group in found[kind]
        ]
        lines += section(heading, groups)
    if found["ok"]:
        lines.append("Every image decodes, and none occurs twice.")
    if clean := found.get("clean"):
        lines.append(
            f"\nListed {clean['samples']:,} sound samples in {printable(clean['path'])}: pass it as labels=."
        )
    return "\n".join(lines)


def format_speed(result: dict[str, Any], stats: Stats) -> str:
    lines = [
        f"{result['images_per_second']:,.0f} images per second on {result['threads']} threads; "
        f"first batch after {result['seconds_to_first_batch'] or 0:.2f} s"
    ]
    if result["epochs"] > 1:
        lines.append(f"That took {result['epochs']:.1f} epochs, so most reads may have come from a cache.")
    return "\n".join([*lines, "", str(stats)])


def format_index_result(result: dict[str, Any]) -> str:
    files = f"{result['files']:,} file{'s' * (result['files'] != 1)}"
    return f"{result['folder']} holds the scans of {files}, with {result['rows']:,} members or records"


def format_pack_result(result: dict[str, Any]) -> str:
    files = result["files"]
    where = files[0] if len(files) == 1 else f"{len(files):,} shards, {files[0]} to {files[-1]}"
    verb = "Would write {:,} samples, about {}," if result["dry_run"] else "Wrote {:,} samples, {},"
    return f"{verb.format(result['count'], _format_bytes(result['size']))} to {where}"


def format_demo(result: dict[str, Any]) -> str:
    return "\n".join(
        [
            f"Drew {result['samples']} images of {', '.join(result['classes'])} and zipped them.",
            f"{result['workers']} worker processes loaded them in batches of {tuple(result['batch_shape'])}.",
            "",
            result["table"],
        ]
    )
