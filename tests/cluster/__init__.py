"""Real servers on 127.0.0.1 for tests and benchmarks. ``python -m tests.cluster`` starts HDFS by hand."""
