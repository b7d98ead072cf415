"""Compiling loops with Numba, on first use, so that no two variants share a cache entry.

Numba keeps all of a function's variants under one index with no lock. Two first runs at once could
then leave one variant's code under another's name. So each variant gets a name of its own.
"""

import hashlib
import logging
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

log = logging.getLogger("scalekpca")


class Compiled:
    """`function`, compiled for the types it is given. `variant` tells its closures apart."""

    def __init__(self, function: Any, *variant: object) -> None:
        self._function, self._variant = function, variant
        self._versions: dict[tuple[Any, ...], Callable[..., None]] = {}

    def __call__(self, *arguments: Any) -> None:
        kinds = tuple(
            (x.dtype, x.ndim, x.flags.num) if isinstance(x, np.ndarray) else type(x)
            for x in arguments
        )
        if kinds not in self._versions:
            self._versions[kinds] = self._compile(arguments)
        self._versions[kinds](*arguments)

    def _compile(self, arguments: tuple[Any, ...]) -> Callable[..., None]:
        import numba  # which takes a third of a second
        from llvmlite.binding import get_host_cpu_features

        signature, own = tuple(map(numba.typeof, arguments)), self._function
        # A home folder may be shared by machines of several kinds.
        identity = repr((self._variant, signature, get_host_cpu_features().flatten()))
        name = f"{own.__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
        function = FunctionType(own.__code__, own.__globals__, name, closure=own.__closure__)
        function.__qualname__ = name
        options: dict[str, Any] = {
            "nogil": True,
            "error_model": "numpy",
            "fastmath": {"contract", "nnan", "nsz"},
        }
        try:
            return numba.njit(signature, cache=True, **options)(function)
        except Exception as error:  # a read-only or full disk, or a damaged entry
            log.debug("Compiled code is not cached: %s", error)
            return numba.njit(signature, **options)(function)
