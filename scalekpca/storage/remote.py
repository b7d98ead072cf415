"""Zarr stores, moves and removals at a URL.

fsspec's own `rm`, `copy` and `mv` take a path with brackets for a glob, so files go one by one.
"""

import posixpath
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from typing import Any

from fsspec import AbstractFileSystem

_REQUESTS = 16  # at once, to an object store
_ONE_CONNECTION = Lock()


def remote_store(path: Any) -> Any:
    from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
    from zarr.storage import FsspecStore

    if path.fs.async_impl:
        system = type(path.fs)(**dict(path.storage_options) | {"asynchronous": True})
    else:
        system = AsyncFileSystemWrapper(_InTurn(path.fs), asynchronous=True)
    return FsspecStore(system, path=path.path)


def remove_remote(path: Any) -> None:
    if (system := path.fs).isfile(path.path):
        system.rm_file(path.path)
        return
    found = system.find(path.path, withdirs=not system.async_impl, detail=True)
    folders = {name for name, facts in found.items() if facts["type"] == "directory"}
    _for_each(system, system.rm_file, [name for name in found if name not in folders])
    for folder in sorted(folders, reverse=True):
        if system.exists(folder):
            system.rmdir(folder)


def move_remote(source: Any, target: Any) -> None:
    system = source.fs
    if type(system).mv is not AbstractFileSystem.mv:  # it can rename, as FTP and SFTP can
        system.mv(source.path, target.path)
        return
    files = system.find(source.path)
    copies = [target.path + name.removeprefix(source.path) for name in files]
    _for_each(system, system.cp_file, files, copies)
    remove_remote(source)


def _for_each(system: Any, action: Any, *names: list[str]) -> None:
    with ThreadPoolExecutor(_REQUESTS if system.async_impl else 1) as pool:
        list(pool.map(action, *names))


class _InTurn(AbstractFileSystem):
    """A server with folders and one connection, as Zarr's concurrent requests need it."""

    cachable = False

    def __init__(self, system: Any) -> None:
        super().__init__()
        self._system, self.root_marker = system, system.root_marker

    def ls(self, path: str, detail: bool = True, **_: Any) -> Any:
        with _ONE_CONNECTION:
            return self._system.ls(self._rooted(path), detail)

    def cat_file(self, path: str, start: Any = None, end: Any = None, **_: Any) -> bytes:
        with _ONE_CONNECTION:
            self._system.info(self._rooted(path))  # for FileNotFoundError, in place of its own
            return self._system.cat_file(self._rooted(path), start, end)

    def pipe_file(self, path: str, value: bytes, **_: Any) -> None:
        with _ONE_CONNECTION:
            self._system.makedirs(posixpath.dirname(self._rooted(path)), exist_ok=True)
            self._system.pipe_file(self._rooted(path), value)

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        with _ONE_CONNECTION:
            return self._system.info(self._rooted(path))

    def rm(self, path: str, *_: Any, **__: Any) -> None:
        with _ONE_CONNECTION:
            self._system.info(self._rooted(path))
            self._system.rm_file(self._rooted(path))

    def _rooted(self, path: str) -> str:
        return self.root_marker + path.lstrip("/")
