"""How much memory this process may still take."""

from contextlib import suppress
from pathlib import Path

import psutil

# A container's limit and its use, under either version of cgroups.
_CGROUPS = (
    (Path("/sys/fs/cgroup"), "memory.max", "anon"),
    (Path("/sys/fs/cgroup/memory"), "memory.limit_in_bytes", "total_rss"),
)


def free_bytes() -> int:
    """The least of what the machine, a container and `ulimit -v` leave."""
    free = [psutil.virtual_memory().available]
    for folder, limit, used in _CGROUPS:
        with suppress(OSError, ValueError, KeyError):  # no such group, or its limit is "max"
            counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
            free.append(int((folder / limit).read_text()) - int(counts[used]))
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (most := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free.append(most - process.memory_info().vms)
    return max(min(free), 0)
