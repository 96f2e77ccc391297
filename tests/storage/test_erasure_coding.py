import pytest

import imagedata
from tests.cluster.hadoop import running_hdfs
from tests.storage.jobs import DRIVERS, Job, check, check_all, opened, write_zip

pytestmark = [pytest.mark.cluster, pytest.mark.slow, pytest.mark.usefixtures("libhdfs")]

EC_ADMIN = "org.apache.hadoop.hdfs.tools.ECAdmin"

# Hadoop's own Reed-Solomon policies need five DataNodes or more.
POLICY = """<configuration><layoutversion>1</layoutversion>
<schemas><schema id="small"><codec>rs</codec><k>2</k><m>1</m></schema></schemas>
<policies><policy><schema>small</schema><cellsize>65536</cellsize></policy></policies></configuration>"""


@pytest.fixture(scope="module")
def cluster():
    with running_hdfs(datanodes=3) as cluster:
        yield cluster


def put_coded(cluster, tmp_path, policy):
    cluster.client().mkdirs(f"/{policy}")
    cluster.tool(EC_ADMIN, "-enablePolicy", "-policy", policy)
    cluster.tool(EC_ADMIN, "-setPolicy", "-path", f"/{policy}", "-policy", policy)
    cluster.tool("org.apache.hadoop.fs.FsShell", "-put", write_zip(tmp_path / "set.zip"), f"/{policy}")
    return f"{cluster.url}/{policy}/set.zip"


def test_a_codec_that_the_native_client_cannot_mend_points_to_the_other_driver(cluster, tmp_path):
    url = put_coded(cluster, tmp_path, "XOR-2-1-1024k")
    with opened(url) as native, opened(url, driver="libhdfs") as java:
        check_all(native)
        with pytest.raises(imagedata.SourceError, match="'driver': 'libhdfs'"):
            for datanode in cluster.datanodes:  # until the one with the data is gone
                cluster.heal()
                datanode.kill()
                check(native, 0)
        check(java, 0)
    cluster.heal()


def test_a_striped_archive_is_read_even_without_one_of_its_datanodes(cluster, tmp_path):
    (tmp_path / "policy.xml").write_text(POLICY)
    cluster.tool(EC_ADMIN, "-addPolicies", "-policyFile", tmp_path / "policy.xml")
    url = put_coded(cluster, tmp_path, "RS-2-1-64k")
    with Job(*(opened(url, driver=driver) for driver in DRIVERS)) as job:
        for datanode in cluster.datanodes[:2]:  # one of them holds data, not parity
            cluster.heal()
            datanode.kill()
            job.advance(80)
