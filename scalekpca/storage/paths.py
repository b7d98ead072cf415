"""Local paths and fsspec URLs behind one interface, and temporary folders among them."""

import errno
import os
import shutil
import socket
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock

from scalekpca.errors import InputError
from scalekpca.redacting import keep_secret

# Workers write while we list, so listings must be fresh.
_FRESH: dict[str, Any] = {"use_listings_cache": False}
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)  # as some NFS and Lustre mounts answer
_DISK_TEMPORARY = Path("/var/tmp")  # on a disk, where /tmp is memory


def is_url(path: object) -> bool:
    return "://" in str(path) and not str(path).startswith("file://")


def is_http(path: object) -> bool:
    return str(path).startswith(("http://", "https://"))


def as_path(location: Any) -> Path:
    """An absolute Path, or for a URL an object that behaves as one."""
    if not is_url(location):
        return Path(str(location).removeprefix("file://")).expanduser().resolve()
    from upath import UPath

    keep_secret(location)
    try:
        path: Any = location if isinstance(location, UPath) else UPath(location, **_FRESH)
        _ = path.fs
    except (ImportError, ValueError) as error:
        raise InputError(f"{location} cannot be opened: {error}.") from None
    return path


def suffix(path: Path) -> str:
    """In lower case, and without the query of a signed URL."""
    return Path(str(path).partition("?")[0] if is_url(path) else path).suffix.lower()


def zarr_store(path: Path) -> Any:
    if not is_url(path):
        return path
    from scalekpca.storage.remote import remote_store

    return remote_store(path)


def has_folders(path: Any) -> bool:
    """Object stores and web servers have none. They are what fsspec reaches asynchronously."""
    return not is_url(path) or not path.fs.async_impl


def make_folder(path: Any, mode: int = 0o777) -> None:
    if not is_url(path):
        path.mkdir(mode, parents=True, exist_ok=True)
    elif has_folders(path) and not path.exists():  # s3fs would make a bucket of a typo
        make_folder(path.parent)
        path.fs.mkdir(path.path)


def is_litter(name: str) -> bool:
    """Whether a desktop left this file, and not the user."""
    return name in (".DS_Store", "Thumbs.db") or name.startswith("._")


def files_below(path: Any) -> dict[str, Any]:
    """By their names within a folder. A file gives itself, with an empty name."""
    if not is_url(path):
        found = path.rglob("*") if path.is_dir() else [path]
        return {"/".join(f.relative_to(path).parts): f for f in found if f.is_file()}
    if path.is_file():
        return {"": path}
    names = (name.strip("/").removeprefix(path.path.strip("/")) for name in path.fs.find(path.path))
    return {name.lstrip("/"): path / name.lstrip("/") for name in names}


def remove(path: Any) -> None:
    """A file or folder of ours, if it exists."""
    with suppress(FileNotFoundError):
        if is_url(path):
            from scalekpca.storage.remote import remove_remote

            remove_remote(path)
        elif path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()


def move(source: Any, target: Any) -> None:
    if is_url(source):
        from scalekpca.storage.remote import move_remote

        move_remote(source, target)
    else:
        source.rename(target)


def free_bytes(path: Path) -> float:
    """Free space on the disk where `path` is or would be."""
    if is_url(path):
        return float("inf")
    return shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free


def is_in_memory(path: Path) -> bool:
    """Whether it lies on a RAM disk, whose files take memory."""
    kinds = {Path(part.mountpoint): part.fstype for part in psutil.disk_partitions(all=True)}
    mount = next((p for p in (path, *path.parents) if p in kinds), None)
    return mount is not None and kinds[mount] in ("tmpfs", "ramfs")


def temporary_parent() -> Path:
    """The system's temporary folder, or one on a disk if that is memory and nobody chose it."""
    usual = Path(tempfile.gettempdir()).resolve()
    if "TMPDIR" in os.environ or not is_in_memory(usual):
        return usual
    on_disk = os.access(_DISK_TEMPORARY, os.W_OK) and not is_in_memory(_DISK_TEMPORARY)
    return _DISK_TEMPORARY if on_disk else usual


@contextmanager
def temporary_folder(parent: Path) -> Iterator[Path]:
    """A hidden folder, removed at the end. Any that killed runs of this host left go too."""
    prefix = f".scalekpca-{socket.gethostname()}-"
    folder = parent / f"{prefix}{uuid.uuid4().hex[:12]}"
    lock, local = ExitStack(), not is_url(parent)
    try:
        make_folder(parent)
        make_folder(folder, mode=0o700)
        if local and lock.enter_context(locked(folder / ".lock")):
            _remove_abandoned(parent, prefix)
        # Also shows at once whether anything can be written here.
        (folder / ".started").write_bytes(b"")
        yield folder
    finally:
        lock.close()
        with suppress(OSError):
            # Renamed first, so that tasks still running on a cluster cannot add to it.
            remove(folder.rename(parent / f"{prefix}{uuid.uuid4().hex[:12]}") if local else folder)


@contextmanager
def locked(path: Path) -> Iterator[bool]:
    """Whether the file system has locks. Raises filelock.Timeout if another process holds it."""
    lock = FileLock(path, timeout=0, thread_local=False)
    try:
        lock.acquire()
    except NotImplementedError:
        pass
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    try:
        yield lock.is_locked
    finally:
        lock.release()


def _remove_abandoned(parent: Path, prefix: str) -> None:
    for started in parent.glob(f"{prefix}{'?' * 12}/.started"):
        with suppress(OSError), FileLock(started.with_name(".lock"), timeout=0):
            remove(started.parent)
