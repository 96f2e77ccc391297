import pytest

from imagedata._errors import ArgumentError, ArgumentTypeError
from imagedata._stats import Count, Counters
from imagedata._storage import TO_END, UNKNOWN, Router, Span


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"timeout": 0}, "timeout"),
        ({"timeout": "10"}, "timeout"),
        ({"timeout": float("nan")}, "timeout"),
        ({"driver": "java"}, "'native' or 'libhdfs'"),
        ({"kerberos_keytab": "a.keytab"}, "kerberos_principal"),
        ({"usr": "hush"}, "no entry 'usr' for HDFS"),
        ({"user": 7}, "user"),
        ({"config": "hush"}, "config"),
    ],
)
def test_a_bad_option_is_named_before_anything_is_contacted(options, named):
    with pytest.raises(ArgumentError, match=named) as caught:
        Router(options, Counters()).stat("hdfs://127.0.0.1:1/set.zip")
    assert "hush" not in str(caught.value)


def test_options_must_be_a_mapping():
    with pytest.raises(ArgumentTypeError, match="dict"):
        Router("timeout=3", Counters())


def test_options_must_pickle():
    with pytest.raises(ArgumentError, match="pickle"):
        Router({"get_client": lambda: None}, Counters()).stat("http://127.0.0.1:1/set.zip")


def test_local_files_ignore_remote_options_and_are_counted(tmp_path):
    (path := tmp_path / "file").write_bytes(b"12345")
    router = Router({"timeout": 1, "user": "alice", "anon": True}, counters := Counters())
    assert router.read([Span(str(path), UNKNOWN, UNKNOWN, 1, TO_END)]) == [b"2345"]
    assert counters.totals()[0][Count.BYTES_READ] == 4
    assert not router.is_remote(str(path))
    assert router.is_remote("s3://bucket/set.zip")
