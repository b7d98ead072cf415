"""What every format is given and gives back, and the one rule for choosing within a file."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, NamedTuple

import pyarrow as pa

from scalekpca.errors import InputError, suggestion
from scalekpca.io.dataset import Input
from scalekpca.io.locating import not_read
from scalekpca.io.scratch import Scratch
from scalekpca.io.table.cells import Batch
from scalekpca.rows.layout import Layout
from scalekpca.rows.names import listed


@dataclass(frozen=True)
class Axis:
    """What a file says about the positions along one dimension of an array."""

    name: str | None = None
    labels: pa.Array | None = None
    # More that is known of each position, such as a cell's type. It is read only if asked for.
    columns: Mapping[str, Callable[[], pa.Array]] = field(default_factory=dict)


class Stored(NamedTuple):
    array: Any  # which can be sliced along its first dimension, and sent to a worker
    axes: tuple[Axis, ...] = ()


Contents = Stored | Iterator[Batch]


class Candidate(NamedTuple):
    """Something in a file that could be the data."""

    read: Callable[[], Contents]
    shape: tuple[int, ...] | None = None
    kind: str = ""

    @property
    def competes(self) -> bool:
        """A vector or a single number beside a matrix is its labels or a setting."""
        return self.shape is None or sum(side > 1 for side in self.shape) > 1

    def __str__(self) -> str:
        shape = "" if self.shape is None else ", ".join(map(str, self.shape))
        return f"({', '.join(filter(None, [shape, self.kind]))})"


@dataclass
class Opening:
    """One file on its way in."""

    source: str  # its name in messages
    spec: Input
    trained: Layout | None  # of the model that the rows are for
    scratch: Scratch
    key: str | None = None  # what was chosen within it
    follows_convention: bool = False  # so that the key means the same in any such file
    files: list[str] = field(default_factory=list)  # if it is a folder of several

    def choose(self, candidates: Mapping[str, Candidate], usual: str | None = None) -> Contents:
        """What `input.key` names, or else the format's `usual` part, or else the only candidate."""
        key = self.spec.key
        if key is None and usual and self.trained:
            key = self.trained.key
        rivals = [name for name, candidate in candidates.items() if candidate.competes]
        rivals = rivals or [name for name, c in candidates.items() if len(c.shape or ()) == 2]
        if key is None and usual in candidates:
            key = usual
        elif key is None and usual is None and len(rivals) == 1:
            key = rivals[0]
        if key is not None and (name := key if key in candidates else key.strip("/")) in candidates:
            self.key, self.follows_convention = name, usual is not None
            return candidates[name].read()

        order = sorted(candidates, key=lambda name: not candidates[name].competes)
        held = listed([f"{name} {candidates[name]}" for name in order]) or "no array of numbers"
        if key is not None:
            hint = suggestion(key, candidates)
            raise InputError(f"{self.source} has no {key!r}.{hint} It holds {held}. Set input.key.")
        remedy = "Set input.key to the one to use." if rivals else "It must hold a matrix."
        raise InputError(f"{self.source} holds {held}. {remedy}")

    def unread(self, kind: str, conversion: str) -> Candidate:
        """A candidate in a layout that we do not read. It still counts, or another would win."""

        def refuse() -> Contents:
            raise not_read(f"{self.key!r} in {self.source}", kind, conversion)

        return Candidate(refuse, kind=kind)

    def extra(self, module: str, name: str) -> Any:
        try:
            return import_module(module)
        except ImportError:
            raise InputError(
                f"Reading {self.source} needs {module}. Install it with `pip install {module}`, or "
                f'install scalekpca from its folder with `pip install ".[{name}]"`.'
            ) from None
