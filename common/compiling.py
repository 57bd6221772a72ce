"""The decorator that compiles our loops."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache


class _OptionalCache(FunctionCache):
    def save_overload(self, sig: Any, data: Any) -> None:
        # Otherwise a full disk here would pass for a fault of the file that is being read.
        with suppress(OSError):
            super().save_overload(sig, data)


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit` with these options. The machine code is kept for the next run, if it can be."""

    def decorate(function: Callable[..., Any]) -> Any:
        loop = numba.njit(**options)(function)
        with suppress(RuntimeError):  # neither the package nor the home folder can be written
            loop._cache = _OptionalCache(function)
        return loop

    return decorate
