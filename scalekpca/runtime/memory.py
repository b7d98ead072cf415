"""What memory there is, and what this process has used."""

import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def machine_memory() -> int:
    """What the machine or container allows. Dask knows too, but its import costs 0.3 s."""
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def resident_memory() -> int:
    return psutil.Process().memory_info().rss


def peak_memory() -> int:
    """The most this process has held."""
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    if sys.platform == "linux":  # getrusage would count the parent's peak before this was started
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def format_size(size: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if size >= 0.9995 * scale:
            return (
                f"{size / scale:,.0f} {unit}" if size > 99 * scale else f"{size / scale:.3g} {unit}"
            )
    return f"{size / 1e3:.3g} kB"
