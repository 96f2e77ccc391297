"""Hadoop's configuration files, with the includes and variables that hdfs-native does not resolve."""

import getpass
import os
import re
from collections.abc import Iterator, Mapping
from xml.etree import ElementTree

from imagedata._errors import SourceError

OTHER_DRIVER = "To use Hadoop's own client, pass storage_options={'driver': 'libhdfs'}."

_XINCLUDE = "{http://www.w3.org/2001/XInclude}"
_DEEPEST = 20  # Hadoop's own limit on variables within variables


def find_folder() -> str | None:
    """Where the environment says the configuration is."""
    home = os.environ.get("HADOOP_HOME")
    return os.environ.get("HADOOP_CONF_DIR") or (os.path.join(home, "etc", "hadoop") if home else None)


def load(changes: Mapping[str, str]) -> dict[str, str]:
    """The site's settings, with `changes` on top."""
    settings: dict[str, str] = {}
    for name in ("core-site.xml", "hdfs-site.xml"):
        if (site := find_folder()) and os.path.exists(path := os.path.join(site, name)):
            settings.update(_read(path, _DEEPEST))
    settings.update(changes)
    return {name: _expand_variables(value, settings, _DEEPEST) for name, value in settings.items()}


def _read(path: str, depth: int) -> Iterator[tuple[str, str]]:
    try:
        if not depth:
            raise ElementTree.ParseError("it includes itself")
        root = ElementTree.parse(path).getroot()
    except (OSError, ElementTree.ParseError) as error:
        raise SourceError(f"Hadoop's configuration {path} cannot be read: {error}. {OTHER_DRIVER}") from None
    yield from _read_properties(root, path, depth)


def _read_properties(element: ElementTree.Element, path: str, depth: int) -> Iterator[tuple[str, str]]:
    """Yield names and values, following includes. ElementInclude is not used, since it refuses xi:fallback."""
    if element.tag == "property":
        if (name := element.findtext("name")) and (value := element.findtext("value")):
            yield name.strip(), value.strip()
        return
    if element.tag == f"{_XINCLUDE}include":
        included = os.path.join(os.path.dirname(path), re.sub("^file:(//)?", "", element.get("href", "")))
        if os.path.exists(included) or element.find(f"{_XINCLUDE}fallback") is None:
            yield from _read(included, depth - 1)
            return
    for child in element:
        yield from _read_properties(child, path, depth)


def _expand_variables(value: str, settings: Mapping[str, str], depth: int) -> str:
    def lookup(match: re.Match[str]) -> str:
        if variable := re.fullmatch(r"env\.(\w+)(?::?-(.*))?", match[1]):
            return os.environ.get(variable[1]) or variable[2] or match[0]
        if match[1] == "user.name":
            return getpass.getuser()
        return (
            _expand_variables(settings[match[1]], settings, depth - 1) if match[1] in settings else match[0]
        )

    return re.sub(r"\$\{([^}$ ]+)\}", lookup, value) if depth else value
