"""What both HDFS drivers share: who the user is, and Hadoop's complaints in plain words."""

import os
import re
from typing import Any

from imagedata._errors import Error, SourceError, SourcePermissionError
from imagedata._storage.drivers import Driver
from imagedata._storage.urls import shown
from imagedata._storage.wire import UnavailableError

# Hadoop waits a minute for a frozen DataNode before it tries the next replica. One read can wait
# for it up to four times, on kept connections and a new one, and should take under 15 s.
READ_SETTINGS = {"dfs.client.socket-timeout": "3000"}

_PASSING = {
    "Cannot contact any KDC|Cannot get a KDC reply|PortUnreachable": "the Kerberos server does not answer",
    "All DataNodes failed|BlockMissingException|[Nn]ot enough (valid )?shards|missing blocks": (
        "no DataNode delivers its blocks"
    ),
    "ChecksumE": "its blocks are corrupt",
    "Connection ?[Rr]efused": "the NameNode refused the connection",
    "failed to lookup address|UnknownHost": (
        "the host is unknown (for a name service, set HADOOP_CONF_DIR to the cluster's configuration)"
    ),
    "StandbyException": "no NameNode is active",
    "SafeModeException|RetriableException": "the NameNode is starting, or in safe mode",
    "RPC listener disconnected|EOFException|early eof|exceeds maximum data length": (
        "the connection was closed, as it is by a port other than the NameNode's RPC port, "
        "and by a cluster that demands Kerberos where HADOOP_CONF_DIR does not say so"
    ),
}


class Hdfs(Driver):
    def __init__(self, endpoint: str, options: dict[str, Any]) -> None:
        super().__init__(endpoint, options)
        self.scheme, _, authority = endpoint.lower().partition("://")
        user, _, self.authority = endpoint[-len(authority) :].rpartition("@")
        if user := options.get("user", user):
            os.environ["HADOOP_USER_NAME"] = user

    def check_keytab(self) -> None:
        if (keytab := self.options.get("kerberos_keytab")) and not os.access(keytab, os.R_OK):
            raise SourcePermissionError(
                f"{shown(self.endpoint)}: the keytab {keytab} cannot be read. Check kerberos_keytab."
            )

    def explain(self, url: str, error: BaseException) -> Exception:
        if isinstance(error, Error | UnavailableError):
            return error
        text = str(error).replace("\\n", "\n").replace('\\"', '"')
        if "Path is not a file" in text:
            return super().explain(url, IsADirectoryError())
        if re.search(r"\(is not a directory\)|ParentNotDirectory|FileNotFoundException|InvalidPath", text):
            return super().explain(url, NotADirectoryError())
        if denied := re.search("Permission denied: (user=.*)", text):
            return super().explain(url, PermissionError(denied[1]))
        if isinstance(error, FileNotFoundError | IsADirectoryError | NotADirectoryError):
            return super().explain(url, error)
        for pattern, cause in _PASSING.items():
            if re.search(pattern, text):
                return UnavailableError(url, cause)
        if "SIMPLE authentication is not enabled" in text:
            return SourcePermissionError(
                f"{shown(url)}: the cluster demands Kerberos. Set HADOOP_CONF_DIR to its configuration, "
                "and run kinit or pass a keytab."
            )
        if re.search("GSS|Kerberos|KERBEROS|LoginException", text):
            return self._no_ticket(url, text)
        if re.search("AccessControlException|AuthorizationException|InvalidToken", text):
            return super().explain(url, PermissionError(_remark(text)))
        if re.search("QuotaExceeded|AlreadyExists|IsNotEmpty|PathComponentTooLong|IllegalArgument", text):
            return SourceError(f"{shown(url)}: HDFS refused: {self.cause(_remark(text))}. Check the path.")
        return UnavailableError(url, self.cause(_remark(text) or error))

    def _no_ticket(self, url: str, text: str) -> Exception:
        cause = self.cause(_remark(text))
        if principal := self.options.get("kerberos_principal"):
            return SourcePermissionError(
                f"{shown(url)}: Kerberos did not accept {principal} ({cause}). "
                "Check kerberos_principal and kerberos_keytab."
            )
        return SourcePermissionError(
            f"{shown(url)}: there is no valid Kerberos ticket ({cause}). Run kinit, or pass "
            "kerberos_principal and kerberos_keytab in storage_options, which lasts for any length of job."
        )


def _remark(text: str) -> str:
    """The sentence within Rust's dump of an error."""
    match = re.match(r'\w+\((?:"[\w.$]+", |[^"]*)"(.*?)(?:"\)$|$)', text, re.MULTILINE)
    return match[1] if match else text
