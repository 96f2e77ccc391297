"""A web server's page about a folder.

fsspec's reading of it takes a folder for a file unless its link ends in a slash.
"""

import re
from html.parser import HTMLParser
from urllib.parse import unquote, urljoin


def parse_children(page: str, address: str) -> dict[str, bool]:
    """Whether each name is a folder's, for the links that lead just one step down from `address`."""
    links = _Links()
    links.feed(page)
    folder = unquote(address).rstrip("/") + "/"
    found: dict[str, bool] = {}
    for target, text in links.found:
        below = unquote(urljoin(address.rstrip("/") + "/", target))
        if re.search("[?#]", target) or not below.startswith(folder):
            continue
        if match := re.fullmatch("([^/]+)(/?)", below[len(folder) :]):
            # Two things must stay escaped for the name to lead back to its file.
            name = re.sub("%(?=[0-9A-Fa-f]{2})", "%25", match[1]).replace("?", "%3F")
            found[name] = found.get(name) or bool(match[2]) or text.rstrip().endswith("/")
    return found


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[list[str]] = []
        self._inside = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (target := dict(attrs).get("href")):
            self.found.append([target, ""])
            self._inside = True

    def handle_endtag(self, tag: str) -> None:
        self._inside = self._inside and tag != "a"

    def handle_data(self, data: str) -> None:
        if self._inside:
            self.found[-1][1] += data
