"""Apache Hadoop's HDFS, each daemon in a process of its own."""

import contextlib
import getpass
import json
import os
import shutil
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

import tenacity

from tests.cluster.daemon import HOST, SHORT_LIVED_JVM, Daemon, free_port, wait_until
from tests.cluster.downloads import hadoop_jars, program, run

NAME_SERVICE = "testcluster"

_SETTINGS = {
    "dfs.namenode.datanode.registration.ip-hostname-check": "false",
    "dfs.datanode.hostname": "localhost",
    "dfs.namenode.fs-limits.min-block-size": 1024,
    "dfs.namenode.resource.du.reserved": 0,
    "dfs.namenode.redundancy.considerLoad": "false",
    "dfs.namenode.edits.noeditlogchannelflush": "true",
    "dfs.datanode.scan.period.hours": -1,
    # Hadoop's timers, cut from minutes to seconds.
    "dfs.heartbeat.interval": "1s",
    "dfs.namenode.safemode.extension": 0,
    "dfs.namenode.redundancy.interval.seconds": "1s",
    "dfs.ha.tail-edits.period": "1s",
    "ipc.client.connect.retry.interval": 200,
    "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": 10,
    "dfs.client.block.write.locateFollowingBlock.retries": 12,
}

_LOGGING = """\
log4j.rootLogger=WARN,out
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.layout=org.apache.log4j.PatternLayout
log4j.appender.out.layout.ConversionPattern=%d %p %c{1}: %m%n
"""

_PACKAGE = "org.apache.hadoop.hdfs"
_NAMENODE = f"{_PACKAGE}.server.namenode.NameNode"
_SMALL_BYTES = 1 << 22

_open_url = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


@contextlib.contextmanager
def running_hdfs(**options):
    """A started `Hdfs` in a temporary folder. Nothing of it is left afterwards."""
    with tempfile.TemporaryDirectory(prefix="hdfs-") as folder:
        cluster = Hdfs(Path(folder), **options)
        try:
            cluster.start()
            yield cluster
        finally:
            for daemon in cluster.namenodes + cluster.datanodes:
                daemon.kill()


def write_site(path, settings):
    """Write a Hadoop configuration file."""
    root = ElementTree.Element("configuration")
    for name, value in settings.items():
        entry = ElementTree.SubElement(root, "property")
        ElementTree.SubElement(entry, "name").text = name
        ElementTree.SubElement(entry, "value").text = str(value)
    ElementTree.ElementTree(root).write(path)


# hdfs-native gives up when it asks for a block before the NameNode has heard of an earlier one.
@tenacity.retry(
    retry=tenacity.retry_if_exception_message(match="(?s).*NotReplicatedYet"),
    stop=tenacity.stop_after_delay(60),
    wait=tenacity.wait_fixed(0.2),
)
def _upload(client, local, remote, options):
    writer = client.inner.create(remote, options)  # the wrapper around it would try to finish a failed file
    with local.open("rb") as reader:
        shutil.copyfileobj(reader, writer, 1 << 22)
    writer.close()


class Hdfs:
    """With two NameNodes it is a name service, and with a `Kdc` it demands Kerberos and encrypts."""

    host = HOST

    def __init__(self, folder, *, datanodes=1, namenodes=1, kdc=None, settings=None):
        self.folder, self.kdc = folder, kdc
        self.conf_dir = folder / "conf"
        self.user = "hdfs" if kdc else getpass.getuser()  # the superuser
        self.active = 0
        ports = [free_port() for _ in range(namenodes)]
        self.http_ports = [free_port() for _ in range(namenodes)]
        self._datanode_http_ports = [free_port() for _ in range(datanodes)]
        self.port = ports[0]
        self.url = f"hdfs://{HOST}:{self.port}" if namenodes == 1 else f"hdfs://{NAME_SERVICE}"
        self.settings = {
            **_SETTINGS,
            "fs.defaultFS": self.url,
            "hadoop.tmp.dir": folder / "tmp",
            "dfs.replication": min(datanodes, 2),
            **self._addresses(ports),
            **(kdc.hadoop_settings() if kdc else {}),
            **(settings or {}),
        }
        for name in ("hdfs", "datanode", "static"):  # daemons insist on web pages, which Maven's jars lack
            (self.conf_dir / "webapps" / name).mkdir(parents=True)
        for name in ("core-site.xml", "hdfs-site.xml"):  # HDFS's defaults override what is only in the first
            write_site(self.conf_dir / name, self.settings)
        (self.conf_dir / "log4j.properties").write_text(_LOGGING)
        (self.conf_dir / "hadoop-metrics2.properties").write_text("*.period=1\n")
        self.namenodes = [self._namenode(number, port) for number, port in enumerate(ports)]
        self.datanodes = [self._datanode(number) for number in range(datanodes)]

    def start(self):
        run(*self.namenodes[0].command, "-format", "-force", cwd=self.folder)
        for number in range(1, len(self.namenodes)):
            shutil.copytree(self.folder / "name0", self.folder / f"name{number}")
        self.heal()

    def heal(self):
        """Thaw or start every daemon, and wait until the cluster can be written to."""
        for daemon in self.namenodes + self.datanodes:
            daemon.start().thaw()
        for daemon in self.namenodes + self.datanodes:
            daemon.wait()
        if wait_until(lambda: self.metrics("NameNodeStatus"), "the NameNode")["State"] != "active":
            self.activate(self.active)
        wait_until(self._is_ready, f"the DataNodes to report (see {self.folder})")

    def activate(self, number):
        """Make a NameNode the active one, with no word to the other."""
        self.tool(f"{_PACKAGE}.tools.DFSHAAdmin", "-transitionToActive", "--forceactive", f"nn{number}")
        self.active = number

    def tool(self, main_class, *arguments):
        """Run one of Hadoop's commands as the superuser."""
        env = {**os.environ, **(self.kdc.kinit("hdfs/localhost") if self.kdc else {})}
        return run(*self._java(main_class), *arguments, cwd=self.folder, env=env)

    def client(self):
        """A new hdfs-native client of the superuser. Drop it before forking."""
        import hdfs_native

        login = self.kdc.login("hdfs/localhost") if self.kdc else {}
        return hdfs_native.Client(self.url, config_dir=str(self.conf_dir), **login)

    def put(self, source, path, **write_options):
        """Copy a local file or folder to `path`, replacing files that are there, and return its URL."""
        import hdfs_native

        source, path = Path(source), "/" + str(path).strip("/")
        if source.is_file() and source.stat().st_size < _SMALL_BYTES and not self.kdc:
            self._put_through_webhdfs(source, path, **write_options)
            return self.url + path
        client, options = self.client(), hdfs_native.WriteOptions(overwrite=True, **write_options)
        remotes = {local: str(path / local.relative_to(source)) for local in [source, *source.rglob("*")]}
        for local in filter(Path.is_dir, remotes):
            client.mkdirs(remotes[local], create_parent=True)
        with ThreadPoolExecutor(8) as pool:  # closing a file waits for the NameNode to hear of its last block
            files = filter(Path.is_file, remotes)
            list(pool.map(lambda local: _upload(client, local, remotes[local], options), files))
        return self.url + path

    def metrics(self, name):
        """One of the active NameNode's JMX beans."""
        query = f"Hadoop:service=NameNode,name={name}"
        with _open_url(f"http://{HOST}:{self.http_ports[self.active]}/jmx?qry={query}", timeout=9) as reply:
            return next(iter(json.load(reply)["beans"]), {})

    def namenode_calls(self):
        """How many questions about files, folders and blocks the NameNode has answered."""
        time.sleep(2.2)  # it refreshes its metrics once a second
        activity = self.metrics("NameNodeActivity")
        return activity["GetBlockLocations"] + activity["FileInfoOps"] + activity["GetListingOps"]

    def _put_through_webhdfs(self, local, path, block_size=None, replication=None, permission=0o644):
        """hdfs-native sleeps for half a second when it closes a file. The Java client's pause can be set."""
        query = {"op": "CREATE", "overwrite": "true", "user.name": self.user, "permission": f"{permission:o}"}
        query |= {"namenoderpcaddress": self.url.removeprefix("hdfs://")}
        query |= {"blocksize": block_size, "replication": replication}
        given = urlencode({name: value for name, value in query.items() if value})
        url = f"http://{HOST}:{self._datanode_http_ports[0]}/webhdfs/v1{quote(path)}?{given}"
        _open_url(urllib.request.Request(url, local.read_bytes(), method="PUT"), timeout=120).close()

    def _is_ready(self):
        info = self.metrics("NameNodeInfo")
        nodes = json.loads(info.get("LiveNodes", "{}")).values()
        fresh = [node for node in nodes if node["lastContact"] <= 1 and node["capacity"]]
        return len(fresh) == len(self.datanodes) and not info["Safemode"]

    def _addresses(self, ports):
        if len(ports) == 1:
            return {"dfs.namenode.http-address": f"{HOST}:{self.http_ports[0]}"}
        (self.folder / "edits").mkdir()
        provider = f"{_PACKAGE}.server.namenode.ha.ConfiguredFailoverProxyProvider"
        settings = {
            "dfs.nameservices": NAME_SERVICE,
            f"dfs.ha.namenodes.{NAME_SERVICE}": ",".join(f"nn{number}" for number in range(len(ports))),
            f"dfs.client.failover.proxy.provider.{NAME_SERVICE}": provider,
            "dfs.namenode.shared.edits.dir": (self.folder / "edits").as_uri(),
            "dfs.ha.standby.checkpoints": "false",
            "ha.failover-controller.cli-check.rpc-timeout.ms": 1000,
        }
        for number, (rpc, http) in enumerate(zip(ports, self.http_ports, strict=True)):
            settings[f"dfs.namenode.rpc-address.{NAME_SERVICE}.nn{number}"] = f"localhost:{rpc}"
            settings[f"dfs.namenode.http-address.{NAME_SERVICE}.nn{number}"] = f"{HOST}:{http}"
        return settings

    def _namenode(self, number, port):
        own = {"dfs.namenode.name.dir": (self.folder / f"name{number}").as_uri()}
        if len(self.http_ports) > 1:
            own["dfs.ha.namenode.id"] = f"nn{number}"
        return self._daemon(f"namenode{number}", _NAMENODE, port, own)

    def _datanode(self, number):
        port = free_port()
        own = {
            "dfs.datanode.data.dir": (self.folder / f"data{number}").as_uri(),
            "dfs.datanode.address": f"{HOST}:{port}",
            "dfs.datanode.http.address": f"{HOST}:{self._datanode_http_ports[number]}",
            "dfs.datanode.ipc.address": f"{HOST}:{free_port()}",
        }
        return self._daemon(f"datanode{number}", f"{_PACKAGE}.server.datanode.DataNode", port, own)

    def _daemon(self, name, main_class, port, settings):
        (own := self.folder / name).mkdir()
        write_site(own / "hdfs-site.xml", self.settings | settings)
        return Daemon(self._java(main_class, own), self.folder / f"{name}.log", port)

    def _java(self, main_class, *folders):
        class_path = ":".join(map(str, [*folders, self.conf_dir, hadoop_jars() / "*"]))
        return [
            program("java", "default-jdk-headless"),
            *("-Xmx512m", *SHORT_LIVED_JVM, "-XX:-UsePerfData"),
            "--add-opens=java.base/java.lang=ALL-UNNAMED",
            "-Djava.net.preferIPv4Stack=true",
            f"-Djava.io.tmpdir={self.folder}",
            *([f"-Djava.security.krb5.conf={self.kdc.conf}"] if self.kdc else []),
            *("-cp", class_path, main_class),
        ]
