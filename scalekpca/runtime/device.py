"""The PyTorch device that makes kernel tiles: finding it, taking turns on it, and its sizes."""

import getpass
import math
import os
import sys
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from scalekpca.errors import DeviceError, InputError
from scalekpca.runtime.executor import Executor, on_a_worker
from scalekpca.runtime.memory import format_size
from scalekpca.storage.paths import locked

Result = TypeVar("Result")

TORCH_CPU = "torch:cpu"
_TORCH_CPU_MEMORY = 256_000_000  # what the processor is taken to have, where it acts as a card
_ANY_CARD_MEMORY = 2_000_000_000  # assumed of a card that cannot be asked yet

# How a card's free memory is divided. The rest is for what PyTorch's allocator holds on to.
_TILE_SHARE, _PANEL_SHARE, _BASIS_SHARE, _KEPT_SHARE = 0.1, 0.15, 0.2, 0.45
_BASIS_COPIES = 3  # the vectors, their products, and the blocks that are being worked on
_ENTRY_BYTES = 64  # a float64 tile and its temporaries, when all distances come from differences
_CELL_BYTES = 64  # two panels in float64, their operands and temporaries, and the thin matrices
_LARGEST_TILE = 8192  # enough that launching a step takes far less time than the step
_LARGEST_PANEL = 2**18  # rows. A pair of them takes a fraction of a second.

# One task at a time bounds the card's memory, and cuBLAS takes 32 MB of it for each thread.
_DRIVER = ThreadPoolExecutor(1, "scalekpca-device")
_CHOOSING = threading.Lock()


@dataclass(frozen=True)
class Device:
    """What a run may use of each worker's card."""

    name: str  # as in `Compute.device`
    model: str = "a card"
    memory: int = _ANY_CARD_MEMORY  # free bytes, for the worker that has the fewest
    n_cards: int = 1

    def __str__(self) -> str:
        return f"{self.name} ({self.model})"

    @property
    def tile(self) -> int:
        """Rows on a side of a tile."""
        side = math.isqrt(int(_TILE_SHARE * self.memory / _ENTRY_BYTES))
        return max(128, min(_LARGEST_TILE, side // 128 * 128))

    def panel(self, width: int) -> int:
        """The most rows that go to the card at once, with this many numbers for each."""
        return max(128, min(_LARGEST_PANEL, int(_PANEL_SHARE * self.memory / _CELL_BYTES / width)))

    def keeps(self, n_rows: int, n_features: int, more_bytes: int = 0) -> bool:
        """Whether these rows, and that much more, can stay on the card between tasks."""
        return 8 * n_rows * n_features + more_bytes <= _KEPT_SHARE * self.memory

    def leaves_room_for(self, n_rows: int, n_features: int, n_vectors: int) -> bool:
        """Whether the rows stay, and a basis of this many vectors fits too, with its products."""
        fits = _BASIS_COPIES * 8 * n_rows * n_vectors <= _BASIS_SHARE * self.memory
        return fits and self.keeps(n_rows, n_features)

    def run(self, work: Callable[[Any], Result]) -> Result:
        """Call `work` with an empty tensor on this process's card, once the card is free."""
        place = _place(self.name)

        def on_the_card() -> Result:
            with self.using(place) as card:
                return work(card)

        return _DRIVER.submit(on_the_card).result()

    @contextmanager
    def using(self, place: Any = None) -> Iterator[Any]:
        """Makes the card PyTorch's current one, and gives an empty tensor on it."""
        torch, place = _torch(self.name), place or _place(self.name)
        with torch.cuda.device(place.index if place.type == "cuda" else -1):
            try:
                yield torch.empty(0, device=place)
            except torch.OutOfMemoryError:
                raise DeviceError(
                    f"{self} ran out of memory, though {format_size(self.memory)} were free when "
                    "the run began. Stop what else uses it, or name another card."
                ) from None


class _Card(NamedTuple):
    identity: str
    model: str
    free: int


def find_device(name: str, executor: Executor) -> Device:
    """The device as the workers have it, or an error that says what one of them lacks."""
    cards = executor.ask(partial(_own_card, name))
    users = Counter(card.identity for card in cards)
    memory = min(card.free // users[card.identity] for card in cards)
    return Device(name, ", ".join(sorted({card.model for card in cards})), memory, len(users))


def count_cards(name: str) -> int:
    """How many of this machine's cards the name stands for."""
    return max(1, _torch(name).cuda.device_count()) if name == "cuda" else 1


def _own_card(name: str) -> _Card:
    torch, place = _torch(name), _place(name)
    if place.type == "cpu":
        return _Card(name, "PyTorch on the processor", _TORCH_CPU_MEMORY)
    properties = torch.cuda.get_device_properties(place)
    try:
        free = torch.cuda.mem_get_info(place)[0]
    except RuntimeError as error:  # as when it is full, or another process has it to itself
        cause = str(error).partition("\n")[0]
        raise DeviceError(f"{place} cannot be used: {cause}. Name another card.") from None
    unused = torch.cuda.memory_reserved(place) - torch.cuda.memory_allocated(place)
    return _Card(str(properties.uuid), properties.name, free + unused)


def _torch(name: str) -> Any:
    try:
        import torch
    except ImportError as error:
        raise InputError(
            f"device={name!r} needs PyTorch, which {sys.executable} cannot import ({error}). "
            "Install it with `pip install torch`, or set device to 'cpu'."
        ) from None
    return torch


def _place(name: str) -> Any:
    """The torch.device that the name means in this process."""
    torch = _torch(name)
    if name == TORCH_CPU:
        return torch.device("cpu")
    if not torch.cuda.is_available():
        cause = "finds none. Check the driver with `nvidia-smi`, and CUDA_VISIBLE_DEVICES"
        if not torch.backends.cuda.is_built():
            cause = "was built without CUDA. Install a build for CUDA"
        raise InputError(
            f"device={name!r} needs a CUDA card, but PyTorch {torch.__version__} {cause}, or set "
            "device to 'cpu'."
        )
    n_cards, (_, _, number) = torch.cuda.device_count(), name.partition(":")
    if number and int(number) >= n_cards:
        names = ", ".join(f"'cuda:{index}'" for index in range(n_cards))
        raise InputError(f"device={name!r} names a card that is not there. PyTorch finds {names}.")
    if not number and n_cards > 1 and on_a_worker():
        identities = tuple(str(torch.cuda.get_device_properties(i).uuid) for i in range(n_cards))
        with _CHOOSING:
            return torch.device("cuda", claim_card(identities)[0])
    return torch.device("cuda", int(number or 0))


@cache
def claim_card(identities: tuple[str, ...]) -> tuple[int, Any]:
    """The first of the cards that have the fewest workers, and the lock that marks it as taken.

    The cache keeps the lock until the process ends, so workers may come and go at any time.
    """
    from filelock import Timeout

    folder = Path(tempfile.gettempdir())
    for seat in count():
        for index, identity in enumerate(identities):
            path = folder / f"scalekpca-{getpass.getuser()}-{identity}-{seat}.lock"
            with suppress(Timeout):
                held = ExitStack()
                has_locks = held.enter_context(locked(path))
                return index if has_locks else os.getpid() % len(identities), held
    raise AssertionError("unreachable")
