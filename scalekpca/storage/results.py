"""Putting results in place all at once, and only over results of our own."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from scalekpca.errors import InputError
from scalekpca.storage.paths import is_url, make_folder, move, temporary_folder


class Staging:
    """A hidden folder where results are written until all are complete."""

    def __init__(self, folder: Path, hidden: Path, ours: set[str]) -> None:
        self.names: list[str] = []
        self._folder, self._hidden, self._ours = folder, hidden, ours

    def claim(self, name: str) -> Path:
        """Where to write the result that will be `folder / name`."""
        self._require_free(name)
        self.names.append(name)
        return self._hidden / name

    def publish(self) -> None:
        for name in self.names:
            self._require_free(name)  # hours may have passed
        make_folder(old := self._hidden / ".replaced")
        earlier = [self._folder / name for name in self._ours]
        _move_all(
            [(path, old / path.name) for path in earlier if _is_there(path)]
            + [(self._hidden / name, self._folder / name) for name in self.names]
        )

    def _require_free(self, name: str) -> None:
        if name not in self._ours and _is_there(self._folder / name):
            raise InputError(
                f"{self._folder / name} exists and is not known to be a result of scalekpca, or "
                "has been changed since, so it is never replaced. Move it, or name another output."
            )


@contextmanager
def staged(folder: Path, ours: set[str], overwrite: bool) -> Iterator[Staging]:
    """If the block succeeds, what it wrote takes the place of `ours` in `folder`."""
    if ours and not overwrite:
        names = ", ".join(sorted(name for name in ours if not name.startswith(".")))
        raise InputError(
            f"{folder} already holds results: {names}. Pass --overwrite to "
            "replace them, or name another output."
        )
    created = [] if is_url(folder) else [p for p in (folder, *folder.parents) if not p.exists()]
    try:
        with ExitStack() as stack:
            try:
                hidden = stack.enter_context(temporary_folder(folder))
            except OSError as error:
                raise InputError(
                    f"Results cannot be written to {folder}: {error.strerror or error}. Name "
                    "another folder."
                ) from None
            staging = Staging(folder, hidden, ours)
            yield staging
            staging.publish()
    finally:
        with suppress(OSError):
            for path in created:
                path.rmdir()  # only if it is still empty


def _is_there(path: Path) -> bool:
    return path.exists() or (not is_url(path) and path.is_symlink())


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    done = []
    try:
        for source, target in moves:
            move(source, target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            move(target, source)
        raise
