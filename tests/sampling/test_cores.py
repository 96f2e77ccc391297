"""The default number of threads is this rank's share of the node."""

import os

import pytest

from imagedata._sampling import cores, ranks, share_of_cores
from tests import sets


@pytest.fixture(autouse=True)
def node(tmp_path, monkeypatch):
    """With 16 cores and no quota."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(16)))
    monkeypatch.setattr(cores, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cores, "_GROUPS", tmp_path)
    monkeypatch.setattr(ranks, "_stated_ranks_on_node", None)  # which a Trainer in another test sets


@pytest.mark.parametrize(
    ("variables", "share"),
    [
        ("", 16),
        ("LOCAL_WORLD_SIZE=4", 4),
        ("SLURM_STEP_NUM_TASKS=8 SLURM_STEP_TASKS_PER_NODE=8 SLURM_NODEID=0", 2),
        ("SLURM_STEP_NUM_TASKS=20 SLURM_STEP_TASKS_PER_NODE=8(x2),4 SLURM_NODEID=1", 2),
        ("SLURM_STEP_NUM_TASKS=20 SLURM_STEP_TASKS_PER_NODE=8(x2),4 SLURM_NODEID=2", 4),
        ("SLURM_STEP_NUM_TASKS=8 SLURM_STEP_NUM_NODES=2", 4),
        ("SLURM_NTASKS_PER_NODE=8 SLURM_PROCID=0 SLURM_NTASKS=8", 16),  # a batch script's own process
        ("SLURM_NTASKS_PER_NODE=8 SLURM_STEP_NUM_TASKS=1 SLURM_STEP_TASKS_PER_NODE=1", 16),
        ("SLURM_STEP_NUM_TASKS=2 SLURM_STEP_TASKS_PER_NODE=1(x2) LOCAL_WORLD_SIZE=8", 2),
        ("NODE_RANK=0 LOCAL_RANK=1 WORLD_SIZE=2", 8),  # Lightning's launcher
    ],
)
def test_ranks_of_a_node_share_its_cores(monkeypatch, variables, share):
    for variable in variables.split():
        monkeypatch.setenv(*variable.split("="))
    assert share_of_cores() == share


def test_ranks_that_are_bound_to_cores_keep_them(monkeypatch):
    monkeypatch.setenv("OMPI_COMM_WORLD_LOCAL_SIZE", "4")
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(16 if pid else 4)))
    assert share_of_cores() == 4


@pytest.mark.parametrize(
    ("membership", "files", "share"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/job/step", {"job/cpu.max": "400000 100000", "job/step/cpu.max": "max 100000"}, 4),
        ("0::/job/step", {"job/cpu.max": "400000 100000", "job/step/cpu.max": "200000 100000"}, 2),
        (
            "3:cpu,cpuacct:/job",
            {"cpu/job/cpu.cfs_quota_us": "500000", "cpu/job/cpu.cfs_period_us": "100000"},
            5,
        ),
        ("3:cpu,cpuacct:/unseen", {"cpu/cpu.cfs_quota_us": "600000", "cpu/cpu.cfs_period_us": "100000"}, 6),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_the_tightest_quota_holds(tmp_path, membership, files, share):
    files = files | {"membership": membership}
    sets.write_folder(tmp_path, {name: f"{text}\n".encode() for name, text in files.items()})
    assert share_of_cores() == share
