"""The CPU and memory limits that a container, a batch scheduler or `ulimit -v` sets on this process."""

import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
BASE_ADDRESS_SPACE = 640 * 2**20  # the libraries, with their buffers for one thread


@cache
def get_cpu_quota() -> float:
    """Return the number of CPUs that this process's control groups allow, or infinity."""
    quotas = [math.inf]
    for directory in _list_cgroup_directories("cpu"):
        values = _read_limits(directory, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if len(values) == 2:
            quotas.append(values[0] / values[1])
    return min(quotas)


@cache
def get_memory_limit() -> float:
    """Return the bytes of memory that this process's control groups allow, or infinity."""
    file_names = ("memory.max", "memory.high", "memory.limit_in_bytes")
    directories = _list_cgroup_directories("memory")
    return min((limit for each in directories for limit in _read_limits(each, *file_names)), default=math.inf)


def get_address_space_limit() -> float:
    """Return `RLIMIT_AS` in bytes, or infinity. Only Linux enforces it."""
    if sys.platform != "linux":
        return math.inf
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return math.inf if limit == resource.RLIM_INFINITY else limit


def _list_cgroup_directories(controller: str) -> Iterator[Path]:
    """Yield this process's control group and its ancestors, in version 2 and in version 1's `controller`."""
    with suppress(OSError):
        for line in CGROUP_MEMBERSHIP.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                mount_point = CGROUP_ROOT / controller if controllers else CGROUP_ROOT
                relative_path = Path(group.lstrip("/"))
                yield from (mount_point / each for each in (relative_path, *relative_path.parents))


def _read_limits(directory: Path, *file_names: str) -> list[int]:
    """Return the integers in those of `file_names` that exist. `max` and -1, for no limit, are omitted."""
    fields = []
    for file_name in file_names:
        with suppress(OSError):
            fields += (directory / file_name).read_text().split()
    return [int(field) for field in fields if field.isdigit()]
