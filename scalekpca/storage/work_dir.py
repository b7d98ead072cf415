"""The folder for a run's working files."""

import shutil
import tempfile
from pathlib import Path

from filelock import FileLock, Timeout

from scalekpca.errors import InputError


class WorkDir:
    """A named folder, kept and used by one run at a time, or else a temporary one.

    Nothing is created until it is asked for.
    """

    def __init__(self, named: str | Path | None) -> None:
        self.named = None if named is None else Path(named).expanduser().resolve()
        self._scratch: Path | None = None
        self._lock: FileLock | None = None

    @property
    def free_bytes(self) -> int:
        return free_bytes(self.named or Path(tempfile.gettempdir()))

    @property
    def kernel_path(self) -> Path | None:
        """Where a kept kernel store lies, if it exists."""
        return self.named and self.named / "kernel.zarr"

    def scratch(self) -> Path:
        """A folder on the same disk that is removed when the run ends."""
        if self._scratch is None:
            parent = self.named and self._created(self.named)
            self._scratch = Path(tempfile.mkdtemp(prefix="scalekpca-", dir=parent))
        return self._scratch

    def claim_kernel_path(self) -> Path:
        """Where this run may write its kernel store."""
        if self.kernel_path is None:
            return self.scratch() / "kernel.zarr"
        if self._lock is None:
            lock = FileLock(self._created(self.kernel_path.parent) / "kernel.lock", timeout=0)
            try:
                lock.acquire()
            except Timeout:
                raise InputError(
                    f"Another run is using the work_dir {self.named}. Wait for it to end, or name "
                    "another folder."
                ) from None
            self._lock = lock
        return self.kernel_path

    def close(self) -> None:
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)
        if self._lock:
            self._lock.release()

    @staticmethod
    def _created(folder: Path) -> Path:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"The work_dir {folder} cannot be created: {error.strerror}. Name another folder."
            ) from None
        return folder


def free_bytes(path: Path) -> int:
    """Free space on the disk where `path` is or would be."""
    return shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free
