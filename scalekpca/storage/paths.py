"""Local paths and fsspec URLs behind one interface, and temporary folders among them."""

import shutil
import socket
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from scalekpca.errors import InputError

# Workers write while we list, so listings must be fresh.
_FRESH: dict[str, Any] = {"use_listings_cache": False}


def is_url(path: object) -> bool:
    return "://" in str(path) and not str(path).startswith("file://")


def is_http(path: object) -> bool:
    return str(path).startswith(("http://", "https://"))


def as_path(location: Any) -> Path:
    """An absolute Path, or for a URL an object that behaves as one."""
    if not is_url(location):
        return Path(str(location).removeprefix("file://")).expanduser().resolve()
    from upath import UPath

    try:
        path: Any = UPath(str(location), **_FRESH)
        _ = path.fs
    except (ImportError, ValueError) as error:
        raise InputError(f"{location} cannot be opened: {error}.") from None
    return path


def suffix(path: Path) -> str:
    """In lower case, and without the query of a signed URL."""
    return Path(str(path).partition("?")[0] if is_url(path) else path).suffix.lower()


def zarr_store(path: Path) -> Any:
    from zarr.storage import FsspecStore

    return FsspecStore.from_url(str(path), _FRESH) if is_url(path) else path


def make_folder(path: Path) -> None:
    if not is_url(path):  # object stores need none, and s3fs would make a bucket of a typo
        path.mkdir(parents=True, exist_ok=True)


def remove(path: Any) -> None:
    """A file or folder of ours, if it exists."""
    with suppress(FileNotFoundError):
        if is_url(path):
            path.fs.rm(path.path, recursive=True)
        elif path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()


def move(source: Any, target: Any) -> None:
    if is_url(source):
        files = source.fs.find(source.path)  # a recursive move trips over the folders' own names
        source.fs.copy(files, [target.path + file.removeprefix(source.path) for file in files])
        source.fs.rm(files)
    else:
        source.rename(target)


def free_bytes(path: Path) -> float:
    """Free space on the disk where `path` is or would be."""
    if is_url(path):
        return float("inf")
    return shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free


@contextmanager
def temporary_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder, removed at the end. Any that killed runs of this host left go too."""
    prefix = f".scalekpca-{socket.gethostname()}-"
    folder = parent / f"{prefix}{uuid.uuid4().hex[:12]}"
    lock = None
    try:
        if not is_url(parent):
            folder.mkdir(mode=0o700, parents=True)
            lock = FileLock(folder / ".lock")
            lock.acquire()
            _remove_abandoned(parent, prefix)
        # Also shows at once whether anything can be written here.
        (folder / ".started").write_bytes(b"")
        yield folder
    finally:
        if lock:
            lock.release()
        with suppress(OSError):
            # Renamed first, so that tasks still running on a cluster cannot add to it.
            remove(folder.rename(parent / f"{prefix}{uuid.uuid4().hex[:12]}") if lock else folder)


def _remove_abandoned(parent: Path, prefix: str) -> None:
    for started in parent.glob(f"{prefix}{'?' * 12}/.started"):
        with suppress(OSError), FileLock(started.with_name(".lock"), timeout=0):
            remove(started.parent)
