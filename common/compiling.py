"""The decorator that compiles our loops."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys


class _OptionalCache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba would first set up its whole compiler. Machine code needs only the runtime.
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        # Otherwise a full disk here would pass for a fault of the file that is being read.
        with suppress(OSError):
            super().save_overload(sig, data)


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit` with these options. The machine code is kept for the next run, if it can be."""

    def decorate(function: Callable[..., Any]) -> Any:
        loop = numba.njit(**options)(function)
        # Kept code needs no other package's extensions. numba still loads them before it compiles.
        loop._compilation_chain_init_hook = lambda: None
        with suppress(RuntimeError):  # neither the package nor the home folder can be written
            loop._cache = _OptionalCache(function)
        return loop

    return decorate
