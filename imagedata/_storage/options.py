"""``storage_options``, checked once, from which each storage takes its own."""

import os
from collections.abc import Collection, Mapping
from typing import Any

from imagedata._errors import ArgumentError, ArgumentTypeError
from imagedata._storage.urls import endpoint, for_display, scheme

DEFAULT_TIMEOUT = 300.0  # a pause of two minutes, and a NameNode's start after it

_OBJECT_STORES = ("s3", "s3a", "gs", "gcs", "hf")
_HDFS_ONLY = ("driver", "kerberos_principal", "kerberos_keytab")
_HDFS = ("user", "config", *_HDFS_ONLY)


class StorageOptions:
    """The checked ``storage_options``. Their values may be secrets, so no message or repr shows one.

    As in fsspec, an entry named after a scheme holds options for that scheme alone. One named after an endpoint, such
    as ``https://example.com``, holds options for that alone.
    """

    def __init__(self, options: Mapping[str, Any] | None) -> None:
        if not isinstance(options, Mapping | None):
            raise ArgumentTypeError(f"storage_options must be a dict, not a {type(options).__name__}")
        self._values = dict(options or {})
        timeout = self._values.pop("timeout", None)
        if timeout is None:
            timeout = DEFAULT_TIMEOUT
        if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not timeout > 0:
            raise ArgumentError(f"storage_options['timeout'] must be seconds above 0, not {timeout!r}")
        self.timeout = float(timeout)
        _check_hdfs_options({name: value for name, value in self._values.items() if name in _HDFS_ONLY})

    def for_hdfs(self, url: str = "") -> dict[str, Any]:
        """The options that are set, with ``driver`` and ``config`` always among them."""
        values = self._select("hdfs", url)
        if unknown := [name for name in values if name not in _HDFS]:
            raise ArgumentError(
                f"storage_options has no entry {unknown[0]!r} for HDFS; choose from timeout, "
                f"{', '.join(_HDFS)}. Put another storage's options under its scheme: {{'s3': {{...}}}}"
            )
        return _check_hdfs_options(values)

    def for_fsspec(self, url: str) -> dict[str, Any]:
        return {
            name: value for name, value in self._select(scheme(url), url).items() if name not in _HDFS_ONLY
        }

    def require_one_recipient(self, endpoints: Collection[str]) -> None:
        """Refuse options that would go to several hosts. All buckets of an object store are on one."""
        hosts = {scheme(each) if scheme(each) in _OBJECT_STORES else _name_host(each) for each in endpoints}
        kinds = ["hdfs" if host.startswith("viewfs") else scheme(host) or host for host in hosts]
        if (len(hosts) > 1 and self._select("", "")) or any(
            kinds.count(kind) > 1 and self._select(kind, "") for kind in kinds
        ):
            raise ArgumentError(
                f"storage_options would go to several hosts, such as {' and '.join(sorted(hosts)[:2])}, and a login is "
                f"meant for one. Put each host's options under its name: {{{max(hosts)!r}: {{...}}}}"
            )

    def _select(self, kind: str, url: str) -> dict[str, Any]:
        import fsspec  # only remote sources pay for this import

        schemes = {*fsspec.available_protocols(), "viewfs"}
        groups = {
            _name_host(name) or name: value
            for name, value in self._values.items()
            if isinstance(value, Mapping) and (name in schemes or scheme(name))
        }
        shared = {
            name: value for name, value in self._values.items() if (_name_host(name) or name) not in groups
        }
        return shared | dict(groups.get(kind, {})) | dict(groups.get(_name_host(url), {}))


def _name_host(url: str) -> str:
    return for_display(endpoint(url)).lower() if scheme(url) else ""


def _check_hdfs_options(given: Mapping[str, Any]) -> dict[str, Any]:
    values = {"driver": "native", "config": {}} | {k: v for k, v in given.items() if v is not None}
    if values["driver"] not in ("native", "libhdfs"):
        raise ArgumentError(f"storage_options['driver'] is 'native' or 'libhdfs', not {values['driver']!r}")
    if ("kerberos_principal" in values) != ("kerberos_keytab" in values):
        raise ArgumentError(
            "storage_options needs kerberos_principal and kerberos_keytab together, "
            "or neither, to use the ticket from kinit"
        )
    if isinstance(keytab := values.get("kerberos_keytab"), str | os.PathLike):
        values["kerberos_keytab"] = os.path.abspath(os.path.expanduser(keytab))
    for name in ("user", "kerberos_principal", "kerberos_keytab"):
        if not isinstance(values.get(name, ""), str):
            raise ArgumentError(f"storage_options[{name!r}] must be a string")
    if not isinstance(config := values["config"], Mapping):
        raise ArgumentError("storage_options['config'] must be a dict of Hadoop settings")
    values["config"] = {
        str(name): str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in config.items()
    }
    return values
