"""Writing with hdfs-native as Hadoop's own client does."""

import re
import time
from collections.abc import Mapping
from typing import Any

from imagedata._errors import ArgumentError

_RECOVERY_PAUSES = (0.25, 0.5, 1, 2, 4, 4, 8, 8, 16, 16)  # seconds; a DataNode acts at its next heartbeat
# Answers that only mean "later". The NameNode gives the last as a plain IOException, so only its text tells.
_TRANSIENT = "AlreadyBeingCreated|RecoveryInProgress|NotReplicatedYet|not sufficiently replicated yet"


class NativeWriter:
    """A writer that survives "Not replicated yet", which a NameNode answers while a DataNode's report is late.

    hdfs-native forgets its last block then, so the call cannot be repeated. All that came before is on
    the DataNodes, however: have the NameNode close the file, and append the rest.
    """

    def __init__(self, client: Any, path: str, settings: Mapping[str, str]) -> None:
        self._client, self._path = client, path
        self._written = 0
        # The raw writer, since its wrapper would try to finish a failed file when it is collected.
        self._file = client.inner.create(path, _write_options(settings))

    def write(self, data: bytes, /) -> None:
        end, rest = self._written + len(data), data
        while True:
            try:
                self._file.write(rest)
                break
            except Exception as error:
                if "NotReplicatedYet" not in str(error):
                    raise
            if not self._written <= (stored := self._reopen()) < end:
                raise OSError(f"HDFS kept {stored:,} bytes of at least {self._written:,}")
            self._written, rest = stored, data[len(data) - (end - stored) :]
        self._written = end

    def close(self) -> None:
        self._file.close()

    def _reopen(self) -> int:
        """Have the NameNode close the file, open it for appending, and return its length."""
        self._file = None
        for pause in _RECOVERY_PAUSES:
            try:
                if self._client.recover_lease(self._path):
                    self._file = self._client.inner.append(self._path)
                    return self._client.get_file_info(self._path).length
            except Exception as error:
                if not re.search(_TRANSIENT, str(error)):
                    raise
            time.sleep(pause)
        raise OSError("the DataNodes do not report its blocks")


def _write_options(settings: Mapping[str, str]) -> Any:
    """What the client's configuration says. Where it is silent, the NameNode's defaults hold."""
    from hdfs_native import WriteOptions

    return WriteOptions(
        block_size=_parse_number(settings, "dfs.blocksize") or _parse_number(settings, "dfs.block.size"),
        replication=_parse_number(settings, "dfs.replication"),
        permission=0o666 & ~parse_umask(settings.get("fs.permissions.umask-mode", "022")),
        overwrite=True,
    )


def _parse_number(settings: Mapping[str, str], name: str) -> int | None:
    if name not in settings:
        return None
    if not (match := re.fullmatch("([0-9]+)([kmgt]?)", settings[name].strip().lower())):
        raise ArgumentError(f"Hadoop's {name} must be a number such as 3 or 128m, not {settings[name]!r}")
    return int(match[1]) << 10 * (" kmgt".index(match[2] or " "))


def parse_umask(text: str) -> int:
    """Parse a umask in either of Hadoop's forms.

    The octal one names what is denied, and the symbolic one what is allowed.
    """
    if re.fullmatch("0?[0-7]{1,3}", text := text.strip()):
        return int(text, 8)
    allowed = 0
    for clause in text.split(","):
        if not (match := re.fullmatch(r"([ugoa]*)([-+=])([rwx]*)", clause.strip())):
            raise ArgumentError(
                f"Hadoop's fs.permissions.umask-mode must be like 077 or u=rwx,g=,o=, not {text!r}"
            )
        whom = sum({"u": 0o700, "g": 0o070, "o": 0o007}.get(each, 0) for each in set(match[1]))
        whom = 0o777 if "a" in match[1] or not whom else whom
        rights = whom & sum({"r": 0o444, "w": 0o222, "x": 0o111}[each] for each in set(match[3]))
        allowed = {"+": allowed | rights, "-": allowed & ~rights, "=": allowed & ~whom | rights}[match[2]]
    return 0o777 & ~allowed
