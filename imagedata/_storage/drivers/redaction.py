"""Keeps credentials out of the messages that libraries write."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

_SECRET_NAME = re.compile(
    r"(?i)key(?!tab)|secret|token|passw|credential|auth(?!entication)|cookie|connection_s"
)


def redact(text: str, endpoint: str, options: Mapping[str, Any]) -> str:
    """`text` without the passwords and queries of URLs, and without the values of secret options."""
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    text = re.sub(r"(/[^\s?'\"]*)\?[^\s'\"]*=[^\s'\"]*", r"\1", text)
    for secret in [*_find_secrets(options, False), *re.findall(r"://[^/:]*:([^/]+)@", endpoint)]:
        text = text.replace(secret, "***")
    return text


def _find_secrets(value: Any, is_secret: bool) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _find_secrets(inner, is_secret or bool(_SECRET_NAME.search(str(name))))
    elif is_secret and isinstance(value, str) and len(value) > 3:
        yield value
