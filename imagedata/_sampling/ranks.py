"""What the launcher says about this process's place in its job."""

import os
import re
import sys

# The variables of the rank and the world size.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE"),  # torchrun
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),  # MPICH and Intel MPI
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),  # srun
)
_LOCAL_SIZES = (
    "LOCAL_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
)

_stated_ranks_on_node: int | None = None


def _read_variable(variable: str) -> int | None:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else None


def find_rank_and_world_size() -> tuple[int, int]:
    """The rank and the world size; (0, 1) outside a multi-rank job."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    for variables in _LAUNCHERS:
        rank, size = map(_read_variable, variables)
        if rank is not None and size:
            return rank, size
    return 0, 1


def state_ranks_on_node(count: int) -> None:
    """For a trainer whose launcher sets no variable for this."""
    global _stated_ranks_on_node
    _stated_ranks_on_node = count


def count_ranks_on_node() -> int:
    """How many ranks of this job run on this node. Launchers nest, so one that started a single task is passed over."""
    counts = (
        *map(_read_variable, _LOCAL_SIZES),
        _count_by_srun(),
        _stated_ranks_on_node or _count_by_fabric(),
    )
    return next((count for count in counts if count and count > 1), 1)


def _count_by_srun() -> int | None:
    """The tasks on this node by srun's step variables. The job's variables would not do, since batch scripts have
    them too.
    """
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))  # "8(x2),4"
    counts = [int(tasks) for tasks, nodes in runs for _ in range(int(nodes or 1))]
    if (node := _read_variable("SLURM_NODEID") or 0) < len(counts):
        return counts[node]
    return -(-(_read_variable("SLURM_STEP_NUM_TASKS") or 0) // (_read_variable("SLURM_STEP_NUM_NODES") or 1))


def _count_by_fabric() -> int | None:
    """The ranks on this node under Fabric's launcher, which does not say. It is taken to start one for each GPU, or
    else all on one node.
    """
    if _read_variable("NODE_RANK") is None or _read_variable("LOCAL_RANK") is None:
        return None
    world, torch = _read_variable("WORLD_SIZE") or 1, sys.modules.get("torch")
    return min(world, (torch and torch.cuda.device_count()) or world)
