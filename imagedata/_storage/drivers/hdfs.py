"""What both HDFS drivers share: who the user is, and Hadoop's complaints in plain words."""

import os
import re
from collections.abc import Mapping
from typing import Any

from imagedata._errors import Error, SourceError, SourcePermissionError, printable
from imagedata._storage.drivers import Driver
from imagedata._storage.urls import for_display
from imagedata._storage.wire import UnavailableError

# Hadoop waits a minute for a frozen DataNode before it tries the next replica. One read can wait
# for it up to four times, on kept connections and a new one, and should take under 15 s.
READ_SETTINGS = {"dfs.client.socket-timeout": "3000"}

# Try each NameNode briefly and then report the failure, since the caller owns the deadline and does the retrying.
FAILOVER_SETTINGS = {
    "dfs.client.failover.max.attempts": "4",
    "dfs.client.failover.sleep.base.millis": "20",
    "dfs.client.failover.sleep.max.millis": "100",
}
TOKEN_FILE = "HADOOP_TOKEN_FILE_LOCATION"

_OBSERVER_PROVIDERS = (".ObserverReadProxyProvider", ".RouterObserverReadConfiguredFailoverProxyProvider")

_TRANSIENT_ERRORS = {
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
                f"{for_display(self.endpoint)}: the keytab {keytab} cannot be read. Check kerberos_keytab."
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
        for pattern, cause in _TRANSIENT_ERRORS.items():
            if re.search(pattern, text):
                return UnavailableError(url, cause)
        if "SIMPLE authentication is not enabled" in text:
            return SourcePermissionError(
                f"{for_display(url)}: the cluster demands Kerberos. Set HADOOP_CONF_DIR to its configuration, "
                "and run kinit or pass a keytab."
            )
        if "InvalidToken" in text or re.search(
            r"(?s)token \(.*\) (is expired|can't be found in cache)", text
        ):
            cause = (
                "it has expired or was cancelled"
                if "HDFS_DELEG" in text
                else self.cause(_extract_message(text))
            )
            return SourcePermissionError(
                f"{for_display(url)}: HDFS refused the delegation token in {_token_file() or 'use'}: {cause}. "
                "Fetch a new one, or pass kerberos_principal and kerberos_keytab without the token file."
            )
        if re.search("GSS|Kerberos|KERBEROS|LoginException", text):
            return self._explain_missing_ticket(url, text)
        if re.search("AccessControlException|AuthorizationException", text):
            return super().explain(url, PermissionError(_extract_message(text)))
        if "QuotaExceeded" in text:
            quota = re.search(r"The [^\n]*quota[^\n]*", text)
            return SourceError(
                f"{for_display(url)}: an HDFS quota is used up "
                f"({self.cause(quota[0] if quota else _extract_message(text))}). Delete files there, write to "
                "another folder, or ask for a larger quota."
            )
        if re.search("AlreadyExists|IsNotEmpty|PathComponentTooLong|IllegalArgument", text):
            return SourceError(
                f"{for_display(url)}: HDFS refused: {self.cause(_extract_message(text))}. Check the path."
            )
        return UnavailableError(url, self.cause(_extract_message(text) or error))

    def _explain_missing_ticket(self, url: str, text: str) -> Exception:
        cause = self.cause(_extract_message(text))
        if principal := self.options.get("kerberos_principal"):
            return SourcePermissionError(
                f"{for_display(url)}: Kerberos did not accept {principal} ({cause}). "
                "Check kerberos_principal and kerberos_keytab."
            )
        if tokens := _token_file():
            lack = "holds no valid one for this NameNode" if os.access(tokens, os.R_OK) else "cannot be read"
            return SourcePermissionError(
                f"{for_display(url)}: the file of delegation tokens, {tokens}, {lack}, and there is no valid Kerberos "
                f"ticket ({cause}). Have the job fetch a token for this cluster, or run kinit."
            )
        return SourcePermissionError(
            f"{for_display(url)}: there is no valid Kerberos ticket ({cause}). Run kinit, or pass "
            "kerberos_principal and kerberos_keytab in storage_options, which lasts for any length of job."
        )


def without_observers(settings: Mapping[str, str]) -> dict[str, str]:
    """The changes that keep a client to the active NameNode, since an observer may list the past.

    hdfs-native never has an observer catch up before a read, and Java's client only before its first.
    """
    return {
        name: "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
        for name, value in settings.items()
        if name.startswith("dfs.client.failover.proxy.provider.") and value.endswith(_OBSERVER_PROVIDERS)
    }


def _token_file() -> str:
    return printable(os.environ.get(TOKEN_FILE, ""))


def _extract_message(text: str) -> str:
    """The readable message inside an error that Rust has formatted for debugging."""
    match = re.match(r'\w+\((?:"[\w.$]+", |[^"]*)"(.*?)(?:"\)$|$)', text, re.MULTILINE)
    return match[1] if match else text
