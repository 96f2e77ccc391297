"""A cluster that demands Kerberos and block tokens, and encrypts calls and data."""

import contextlib
import functools
import time

import pytest

import imagedata
from tests.cluster.daemon import QUICK_LIBHDFS, wait_until
from tests.cluster.downloads import libhdfs_environment
from tests.cluster.hadoop import running_hdfs
from tests.cluster.kerberos import running_kdc
from tests.storage.jobs import DRIVERS, SOON, Job, check_all, opened, put_folder, put_zip

pytestmark = [pytest.mark.cluster, pytest.mark.slow, pytest.mark.usefixtures("libhdfs")]

LIFETIME = 60  # seconds, of block tokens and of brief's tickets. Hadoop counts the tokens' in minutes
FETCHER = "org.apache.hadoop.hdfs.tools.DelegationTokenFetcher"


@pytest.fixture(scope="module")
def secured():
    settings = {"dfs.block.access.token.lifetime": 1, "hadoop.kerberos.min.seconds.before.relogin": 1}
    with running_kdc() as kdc, running_hdfs(kdc=kdc, settings=settings) as cluster:
        kdc.add("alice")
        kdc.add("brief", LIFETIME)
        yield cluster


@pytest.fixture
def cluster(secured, monkeypatch):
    configure(secured, monkeypatch)
    return secured


@pytest.fixture(scope="module", autouse=True)
def long_jobs(secured, tmp_path_factory):
    """A job with a ticket, a job with a keytab, and the time since which both have run."""
    scratch, login = tmp_path_factory.mktemp("sets"), secured.kdc.login("brief")
    with contextlib.ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("IMAGEDATA_CACHE_DIR", f"{scratch}/cache")
            for name, value in (libhdfs_environment() | QUICK_LIBHDFS).items():
                patch.setenv(name, value)
            configure(secured, patch)
            archive, folder = put_zip(secured, scratch), put_folder(secured, scratch)
            with_keytab = [
                opened(url, driver=driver, **login) for url in (archive, folder) for driver in DRIVERS
            ]
            # The ticket has to outlast a JVM's start, so no worker takes the cores before these have logged in.
            kinit(secured, patch, "brief")
            with_ticket = [opened(folder, driver=driver) for driver in DRIVERS]
            jobs = [stack.enter_context(Job(*datasets)) for datasets in (with_ticket, with_keytab)]
        yield *jobs, time.monotonic()


def configure(cluster, monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", str(cluster.conf_dir))
    monkeypatch.setenv("KRB5_CONFIG", str(cluster.kdc.conf))
    monkeypatch.setenv("KRB5CCNAME", f"FILE:{cluster.kdc.folder}/no-ticket")


def kinit(cluster, monkeypatch, name):
    monkeypatch.setenv("KRB5CCNAME", cluster.kdc.kinit(name)["KRB5CCNAME"])


@pytest.mark.parametrize("driver", DRIVERS)
def test_open_without_a_ticket_says_to_run_kinit(cluster, driver):
    began = time.monotonic()
    with pytest.raises(PermissionError, match=f"{cluster.url}/set.zip: .*Run kinit"):
        opened(f"{cluster.url}/set.zip", driver=driver)
    assert time.monotonic() - began < SOON


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_keytab_of_another_principal_is_named(cluster, driver):
    login = cluster.kdc.login("alice") | {"kerberos_keytab": cluster.kdc.login("brief")["kerberos_keytab"]}
    with pytest.raises(PermissionError, match=r"did not accept alice@.*Check kerberos_principal"):
        opened(f"{cluster.url}/set.zip", driver=driver, **login)


def test_without_the_clusters_configuration_the_demand_for_kerberos_is_named(cluster, monkeypatch):
    monkeypatch.delenv("HADOOP_CONF_DIR")
    with pytest.raises(imagedata.Error, match=r"demands Kerberos.* HADOOP_CONF_DIR"):
        opened(f"{cluster.url}/set.zip")


def test_two_datasets_log_in_as_different_principals(cluster, tmp_path, monkeypatch):
    url = put_zip(cluster, tmp_path, permission=0o600)
    kinit(cluster, monkeypatch, "alice")
    with opened(url, **cluster.kdc.login("hdfs/localhost")) as dataset:
        with pytest.raises(PermissionError, match="user=alice"):
            opened(url)
        check_all(dataset)


def test_a_keytab_that_is_not_there_is_named(cluster):
    with pytest.raises(imagedata.SourceError, match=r"keytab /no/such\.keytab cannot be read"):
        opened(f"{cluster.url}/set.zip", kerberos_principal="alice", kerberos_keytab="/no/such.keytab")


def fetch_token(cluster, monkeypatch, path):
    """As YARN hands it to a container: named after the NameNode's IP and port."""
    cluster.tool(FETCHER, "--renewer", "hdfs", path)
    monkeypatch.setenv("HADOOP_TOKEN_FILE_LOCATION", str(path))


@pytest.mark.parametrize("driver", DRIVERS)
def test_a_delegation_token_serves_under_the_hosts_name_until_it_is_cancelled(
    cluster, tmp_path, monkeypatch, driver
):
    url = put_zip(cluster, tmp_path, permission=0o600).replace(cluster.host, "localhost")
    fetch_token(cluster, monkeypatch, tmp_path / "tokens")
    with opened(url, driver=driver) as dataset:
        check_all(dataset)
    monkeypatch.delenv("HADOOP_TOKEN_FILE_LOCATION")
    cluster.tool(FETCHER, "--cancel", tmp_path / "tokens")
    monkeypatch.setenv("HADOOP_TOKEN_FILE_LOCATION", str(tmp_path / "tokens"))
    with pytest.raises(PermissionError, match=f"refused the delegation token in {tmp_path}/tokens"):
        opened(url, driver=driver)


@pytest.mark.parametrize(
    ("content", "cause"), [(b"HDTS\0\0\0", "holds no valid one"), (None, "cannot be read")]
)
def test_a_token_file_that_does_not_help_is_named(cluster, tmp_path, monkeypatch, content, cause):
    if content:
        (tmp_path / "tokens").write_bytes(content)
    monkeypatch.setenv("HADOOP_TOKEN_FILE_LOCATION", str(tmp_path / "tokens"))
    with pytest.raises(PermissionError, match=f"{tmp_path}/tokens, {cause}"):
        opened(f"{cluster.url}/set.zip")


def test_tokens_and_tickets_run_out_and_only_a_job_without_keytab_notices(cluster, long_jobs, monkeypatch):
    """It stands last, so that the other tests fill its wait."""
    by_ticket, by_keytab, began = long_jobs
    time.sleep(max(began + LIFETIME + 2 - time.monotonic(), 0))
    by_keytab.advance(100)
    assert "is expired" in cluster.datanodes[0].log.read_text()
    cluster.namenodes[0].kill()  # a connection outlives its ticket, so make all log in again
    cluster.heal()
    by_keytab.advance(100)
    for failure in by_ticket.failures():
        assert "Run kinit" in failure
    kinit(cluster, monkeypatch, "brief")
    for dataset in by_ticket.datasets:
        # A JVM may still be in the middle of logging in with the old ticket, which then fails this read too.
        wait_until(functools.partial(dataset.read_bytes, 0), "a read with the new ticket", LIFETIME)
        check_all(dataset)
    assert not any(dataset.stats().errors for dataset in by_keytab.datasets)
