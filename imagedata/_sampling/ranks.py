"""What the launcher says about this process's place in its job."""

import contextlib
import math
import os
import sys
from pathlib import Path

# The variables of the rank, the world size, and the ranks on this node.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"),  # torchrun
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"),  # MPICH and Intel MPI
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_NTASKS_PER_NODE"),  # srun
)


def _number(variable: str) -> int | None:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else None


def of_job() -> tuple[int, int]:
    """The rank and the world size; (0, 1) outside a multi-rank job."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    for variables in _LAUNCHERS:
        rank, size, _ = map(_number, variables)
        if rank is not None and size:
            return rank, size
    return 0, 1


def share_of_cores() -> int:
    """This rank's part of the cores that its job may use on this node."""
    own = os.sched_getaffinity(0)
    cores = len(own)
    with contextlib.suppress(
        OSError
    ):  # where the launcher has bound each rank, it has shared them out already
        cores = len(own | os.sched_getaffinity(os.getppid()))
    with contextlib.suppress(OSError, ValueError):  # a container's quota; "max" if there is none
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, math.ceil(quota / period))
    ranks = next(filter(None, (_number(local) for _, _, local in _LAUNCHERS)), 1)
    return max(min(len(own), cores // ranks), 1)
