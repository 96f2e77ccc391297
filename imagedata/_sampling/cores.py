"""How many cores this rank may use.

Written by hand, since the standard library and psutil ignore CPU quotas, and loky reads only the root group's.
"""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

from imagedata._sampling import ranks

_MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def share_of_cores() -> int:
    """This rank's share of the cores that its job may use on this node."""
    own = of_job = os.sched_getaffinity(0)
    # A launcher that binds each rank to some cores has shared them out already, and holds all of them itself.
    with contextlib.suppress(OSError):
        of_job = own | os.sched_getaffinity(os.getppid())
    cores = min([len(of_job), *_read_quotas()])
    return max(min(len(own), cores // ranks.count_ranks_on_node()), 1)


def _read_quotas() -> Iterator[int]:
    """Yield the CPU quotas, in cores, of this process's control groups and all groups above them."""
    groups = {"": "/", "cpu": "/"}  # by controller; version 2 names none
    with contextlib.suppress(OSError, ValueError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            groups |= dict.fromkeys(controllers.split(","), path)
    for controller, files in (("", ["cpu.max"]), ("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"])):
        group = Path(groups[controller].lstrip("/"))
        for folder in (group, *group.parents):
            with contextlib.suppress(OSError, ValueError):
                text = " ".join((_GROUPS / controller / folder / file).read_text() for file in files)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield math.ceil(quota / period)
