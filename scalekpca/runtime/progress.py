"""Showing how far a long stage has come: a bar for people, lines for a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

from tqdm import tqdm

log = logging.getLogger("scalekpca")

_LINE_EVERY = 30  # seconds
_LAYOUT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} to go"


@contextmanager
def progress(label: str, total: int, wanted: bool | None) -> Iterator[Callable[[], object]]:
    """A function to call as each of `total` tasks ends."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if total < 2 or wanted is False:
        yield lambda: None
    elif wanted or watched:
        delay = 0 if wanted else 1
        with tqdm(desc=label, total=total, delay=delay, leave=False, bar_format=_LAYOUT) as bar:
            yield bar.update
    else:
        done, said = count(1), time.monotonic()

        def advance() -> None:
            nonlocal said
            share = next(done) / total
            if time.monotonic() - said > _LINE_EVERY:
                log.info("%s: %.0f%%", label, 100 * share)
                said = time.monotonic()

        yield advance
