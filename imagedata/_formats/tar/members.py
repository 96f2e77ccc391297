"""Where each member of a tar lies. ``tarfile`` parses the headers."""

import io
import posixpath
import tarfile
from array import array
from collections.abc import Iterator

import pyarrow as pa

from imagedata._errors import Error, printable
from imagedata._formats.base import CONTENT, ScanOptions
from imagedata._formats.file import File
from imagedata._formats.zip.directory import make_encoding_error
from imagedata._index import make_rows_table, paths

PLAIN, SPARSE, BROKEN_LINK = range(3)

_LARGEST_CONTENT = 1 << 13
_LONGEST_CHAIN = 40  # of links, as in Linux
_AGAIN = "Copy or download it again."


def is_header(block: bytes) -> bool:
    try:
        tarfile.TarInfo.frombuf(block[: tarfile.BLOCKSIZE], "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return False
    return True


def scan_members(file: File, options: ScanOptions) -> pa.Table:
    """The rows, with the contents of small text members, since those may be labels."""
    names: list[str] = []
    extents = array("q")  # offset, length, size and codec of each row
    links: dict[int, str] = {}
    contents: dict[int, bytes] = {}
    stream = file.open_buffered()
    for folder, member, end in _walk(file, stream, options, "", 0, file.size, 0):
        options.limits.check("members", len(names) + 1, "it has {:,} members or more", file.name)
        name = folder + _clean_name(member.name)
        if member.issym() or member.islnk():
            start = posixpath.dirname(name) if member.issym() else folder
            target = member.linkname if member.issym() else _clean_name(member.linkname)
            links[len(names)] = posixpath.normpath(posixpath.join(start, target))
            extents.extend((0, 0, 0, BROKEN_LINK))
        elif member.issparse():
            extents.extend((member.offset, end - member.offset, member.size, SPARSE))
        elif member.isreg() or member.isdir():
            extents.extend((member.offset_data, member.size, member.size, PLAIN))
            if member.isreg() and member.size <= _LARGEST_CONTENT and not paths.is_image(name):
                stream.seek(member.offset_data)
                if b"\0" not in (content := stream.read(member.size)):
                    contents[len(names)] = content
        else:
            continue
        names.append(name + "/" if member.isdir() else name)
    _follow_links(links, names, extents, contents, file, options)
    try:
        column = paths.normalise(pa.array(names, pa.large_string()))
    except UnicodeEncodeError as error:
        name_bytes = error.object.encode(options.metadata_encoding, "surrogateescape")
        raise make_encoding_error(file, name_bytes, options.metadata_encoding) from None
    fields = {field: extents[i::4] for i, field in enumerate(("offset", "length", "size", "codec"))}
    table = make_rows_table(column, **fields)
    return table.append_column(CONTENT, pa.array(map(contents.get, range(len(names))), pa.large_binary()))


def _clean_name(name: str) -> str:
    return posixpath.normpath("/" + name).lstrip("/")


def _walk(
    file: File,
    stream: io.BufferedReader,
    options: ScanOptions,
    folder: str,
    start: int,
    stop: int,
    depth: int,
) -> Iterator[tuple[str, tarfile.TarInfo, int]]:
    """Each member between two offsets, with the tar that holds it as a folder, and where it ends."""
    options.limits.check("nesting", depth, "it nests tars {} deep", file.name)
    for member, end in _read_headers(file, stream, options, start, stop):
        if (
            member.isreg()
            and member.name.lower().endswith(".tar")
            and not paths.is_hidden(_clean_name(member.name))
        ):
            inner = f"{folder}{_clean_name(member.name)}/"
            yield from _walk(file, stream, options, inner, member.offset_data, end, depth + 1)
        else:
            yield folder, member, end


def _read_headers(
    file: File, stream: io.BufferedReader, options: ScanOptions, start: int, stop: int
) -> Iterator[tuple[tarfile.TarInfo, int]]:
    """Yield each member and its end.

    ``tarfile`` takes a truncated or damaged header for the end, so that is checked here.
    """
    last = "its start"
    while start < min(stop, file.size):  # more than once where tars were joined with cat
        stream.seek(start)
        try:
            archive = tarfile.TarFile(
                fileobj=stream, encoding=options.metadata_encoding, tarinfo=_BoundedTarInfo
            )
            while (member := archive.next()) is not None:
                archive.members.clear()  # type: ignore[attr-defined]
                last = printable(member.name)
                if member.size < 0 or archive.offset <= member.offset:
                    raise tarfile.ReadError("a negative size")
                if archive.offset > stop:
                    raise file.error(f"the tar is truncated inside {last}. {_AGAIN}")
                yield member, archive.offset
                stream.seek(archive.offset)
        except Error:
            raise
        except (tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError) as error:
            raise file.error(f"the tar is truncated or damaged after {last} ({error}). {_AGAIN}") from None
        start = _skip_zeros(stream, archive.offset, stop)
        if start < archive.offset + tarfile.BLOCKSIZE:
            raise file.error(f"the tar is truncated or damaged after {last}: it has no end mark. {_AGAIN}")
        if _is_junk_to_fill_the_record(stream, archive.offset, start, min(stop, file.size)):
            return


def _is_junk_to_fill_the_record(stream: io.BufferedReader, mark: int, start: int, stop: int) -> bool:
    """Whether the bytes after the end mark only pad the last record, which AIX fills with whatever is in memory."""
    stream.seek(start)
    in_last_record = start >= mark + 2 * tarfile.BLOCKSIZE and stop - start < tarfile.RECORDSIZE
    return in_last_record and not is_header(stream.read(tarfile.BLOCKSIZE))


def _skip_zeros(stream: io.BufferedReader, at: int, stop: int) -> int:
    stream.seek(at)
    while block := stream.read(min(1 << 16, stop - at)):
        if rest := len(block.lstrip(b"\0")):
            return at + len(block) - rest
        at += len(block)
    return at


class _BoundedTarInfo(tarfile.TarInfo):
    """Refuses an extended header of absurd length, which ``tarfile`` would read into memory."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        extended = (
            tarfile.GNUTYPE_LONGNAME,
            tarfile.GNUTYPE_LONGLINK,
            tarfile.XHDTYPE,
            tarfile.XGLTYPE,
            b"X",
        )
        if self.type in extended and not 0 <= self.size <= 1 << 24:
            raise tarfile.ReadError(f"a header of {self.size:,} bytes")
        return super()._proc_member(archive)  # type: ignore[misc]


def _follow_links(
    links: dict[int, str],
    names: list[str],
    extents: "array[int]",
    contents: dict[int, bytes],
    file: File,
    options: ScanOptions,
) -> None:
    """Point each link's row at its target's bytes. A link to a folder gains a row for each file in that folder."""
    rows = {name: row for row, name in enumerate(names)} if links else {}
    folders: dict[str, list[str]] = {}
    for row, target in links.items():
        for _ in range(_LONGEST_CHAIN):
            target = links.get(rows.get(target, -1), target)
        if (found := rows.get(target)) is None:
            folders.setdefault(target, []).append(names[row])
        else:
            extents[4 * row : 4 * row + 4] = extents[4 * found : 4 * found + 4]
            if found in contents:
                contents[row] = contents[found]
    for row in range(len(names) if folders else 0):
        folder = names[row]
        while folder := folder.rpartition("/")[0]:
            for link in folders.get(folder, ()):
                names.append(link + names[row][len(folder) :])
                extents.extend(extents[4 * row : 4 * row + 4])
        options.limits.check("members", len(names), "its links give {:,} members", file.name)
