"""The folder for a run's working files."""

from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from filelock import Timeout

from scalekpca.errors import InputError
from scalekpca.storage.checkpoints import Checkpoints
from scalekpca.storage.paths import (
    as_path,
    free_bytes,
    is_in_memory,
    is_url,
    locked,
    make_folder,
    remove,
    temporary_folder,
    temporary_parent,
)

CHECKPOINTS, _SCORES = "scalekpca-checkpoints", "scores"


class WorkDir:
    """A named folder, kept so that runs can resume, or else a temporary one.

    Nothing is created until it is asked for. All that is kept is checksummed and named after what
    it was computed from, so runs cannot mislead each other, even on a store that has no locks.
    """

    def __init__(self, named: str | Path | None) -> None:
        self.named = None if named is None else as_path(named)
        self._scratch: Path | None = None
        self._claimed = False
        self._cleanup = ExitStack()

    @property
    def free_bytes(self) -> float:
        return free_bytes(self.named or temporary_parent())

    @cached_property
    def is_in_memory(self) -> bool:
        """Whether local working files lie on a RAM disk."""
        return is_in_memory(self.named if self.named and self._is_local else temporary_parent())

    @property
    def bytes_in_memory(self) -> int:
        """What the files of this run take of the memory."""
        if self._scratch is None or not self.is_in_memory:
            return 0
        return sum(file.stat().st_size for file in self._scratch.rglob("*"))

    @property
    def _is_local(self) -> bool:
        return self.named is not None and not is_url(self.named)

    def local_parent(self) -> Path:
        """Where local temporary folders go."""
        return self.claim() if self._is_local else temporary_parent()

    @property
    def kernel_path(self) -> Path | None:
        """Where a kept kernel store lies, if it exists."""
        return self.named and self.named / "kernel.zarr"

    def scratch(self) -> Path:
        """A local folder that is removed when the run ends."""
        if self._scratch is None:
            self._scratch = self._cleanup.enter_context(temporary_folder(self.local_parent()))
        return self._scratch

    def is_scratch(self, path: Path) -> bool:
        return self._scratch is not None and self._scratch in path.parents

    def claim(self) -> Path:
        """The folder for files that workers share, locked against other runs where possible."""
        if self.named is None:
            return self.scratch()
        if not self._claimed:
            try:
                make_folder(self.named)
                if not is_url(self.named):
                    self._cleanup.enter_context(locked(self.named / "scalekpca.lock"))
            except Timeout:
                raise InputError(
                    f"Another run is using the work_dir {self.named}. Wait for it to end, or name "
                    "another folder."
                ) from None
            except OSError as error:
                raise InputError(
                    f"The work_dir {self.named} cannot be written: {error.strerror}. Name another."
                ) from None
            self._claimed = True
        return self.named

    def fit_checkpoints(self, identity: str) -> Checkpoints:
        """Those of one fit. Any other fit's are stale, and are removed."""
        if self.named is None:
            return Checkpoints(None)
        folder = self.claim() / CHECKPOINTS
        for other in list(folder.iterdir()) if folder.exists() else []:
            if other.name not in (identity, _SCORES):
                remove(other)
        return Checkpoints(folder / identity)

    def score_checkpoints(self) -> Checkpoints:
        return Checkpoints(self.named and self.claim() / CHECKPOINTS / _SCORES)

    def discard_scores(self) -> None:
        """They are not needed once all results are written."""
        if folder := self.score_checkpoints().folder:
            remove(folder)

    def close(self) -> None:
        self._cleanup.close()
