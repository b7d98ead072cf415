"""What memory there is, and what this process has used."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By the controller's name, which is empty in version 2 of control groups.
_LIMIT_FILES = {
    "": ("memory.max", "memory.high"),
    "memory": ("memory.limit_in_bytes", "memory.soft_limit_in_bytes"),
}


@cache
def machine_memory() -> int:
    """What the machine, container or batch system allows. Dask's own answer costs 0.3 s."""
    limits = [psutil.virtual_memory().total]
    for path in _group_limit_files():
        with suppress(OSError, ValueError):
            limits.append(int(path.read_text()))
    if sys.platform != "win32":
        import resource

        limits += resource.getrlimit(resource.RLIMIT_RSS)
    return min(limit for limit in limits if limit > 0)


def _group_limit_files() -> Iterator[Path]:
    """Of this process's control group, and of each that it lies within."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []:
        _, controllers, group = line.split(":", 2)
        own = Path(group.lstrip("/"))
        for controller in _LIMIT_FILES.keys() & controllers.split(","):
            for folder in (own, *own.parents):
                yield from (_GROUPS / controller / folder / n for n in _LIMIT_FILES[controller])


def resident_memory() -> int:
    return psutil.Process().memory_info().rss


def release_unused() -> None:
    """Hand freed memory back to the system, or it would still count as held."""
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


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
