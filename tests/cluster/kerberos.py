"""An MIT Kerberos realm of its own, which reads and writes nothing outside its folder."""

import contextlib
import os
import secrets
import tempfile
from pathlib import Path

from tests.cluster.daemon import HOST, Daemon, free_port
from tests.cluster.downloads import program, run

REALM = "TEST.LOCAL"

_CONF = """\
[libdefaults]
default_realm = {realm}
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
qualify_shortname = ""
rdns = false
udp_preference_limit = 1
clockskew = 2
default_ccache_name = FILE:{folder}/no-ticket
[realms]
{realm} = {{
    kdc = {address}
    kdc_listen = {address}
    kdc_tcp_listen = {address}
    database_name = {folder}/principals
    key_stash_file = {folder}/stash
}}
[logging]
kdc = STDERR
"""


@contextlib.contextmanager
def running_kdc():
    with tempfile.TemporaryDirectory(prefix="kdc-") as folder:
        kdc = Kdc(Path(folder))
        try:
            kdc.daemon.start().wait()
            yield kdc
        finally:
            kdc.daemon.kill()


class Kdc:
    def __init__(self, folder):
        self.folder, self.conf, port = folder, folder / "krb5.conf", free_port()
        self.conf.write_text(_CONF.format(realm=REALM, folder=folder, address=f"{HOST}:{port}"))
        self._env = {**os.environ, "KRB5_CONFIG": str(self.conf), "KRB5_KDC_PROFILE": str(self.conf)}
        run(program("kdb5_util", "krb5-kdc"), "create", "-s", "-P", secrets.token_hex(), env=self._env)
        self.daemon = Daemon([program("krb5kdc", "krb5-kdc"), "-n"], folder / "kdc.log", port, self._env)
        self.add("hdfs/localhost")

    def add(self, name, seconds=86400):
        """Make a principal whose tickets last `seconds`, and its keytab."""
        admin = program("kadmin.local", "krb5-admin-server")
        run(admin, "addprinc", "-randkey", "-maxlife", f"{seconds}s", name, env=self._env)
        run(admin, "ktadd", "-k", self.login(name)["kerberos_keytab"], name, env=self._env)

    def login(self, name):
        """The storage_options that log `name` in by keytab."""
        keytab = self.folder / f"{name.replace('/', '-')}.keytab"
        return {"kerberos_principal": f"{name}@{REALM}", "kerberos_keytab": str(keytab)}

    def kinit(self, name):
        """Get `name` a ticket, and return the variables that point to it."""
        keytab = self.login(name)["kerberos_keytab"]
        variables = {"KRB5_CONFIG": str(self.conf), "KRB5CCNAME": f"FILE:{keytab}.ticket"}
        run(program("kinit", "krb5-user"), "-kt", keytab, name, env=os.environ | variables)
        return variables

    def hadoop_settings(self):
        """Kerberos, block tokens, and encryption of both calls and data."""
        login = self.login("hdfs/localhost")
        settings = {
            "hadoop.security.authentication": "kerberos",
            "hadoop.rpc.protection": "privacy",
            "dfs.block.access.token.enable": "true",
            "dfs.encrypt.data.transfer": "true",
            "dfs.encrypt.data.transfer.cipher.suites": "AES/CTR/NoPadding",
            "ignore.secure.ports.for.testing": "true",
        }
        for role in ("namenode", "datanode"):
            settings[f"dfs.{role}.kerberos.principal"] = login["kerberos_principal"]
            settings[f"dfs.{role}.keytab.file"] = login["kerberos_keytab"]
        return settings
