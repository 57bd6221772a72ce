"""Words an error in a user's code as their file and line."""

from __future__ import annotations

import traceback
from collections.abc import Collection

from .errors import AnalysisError


def line_of(error: BaseException, files: Collection[str]) -> str | None:
    """Return the last place in these files that the error passed through."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}, line {error.lineno or 1}"
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in files]
    return f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else None


def cause_of(error: BaseException) -> str:
    text = error.msg if isinstance(error, SyntaxError) else str(error)
    # awkward goes on to print the whole call.
    first = " ".join(text.strip().partition("\n\n")[0].split())[:400]
    return first if isinstance(error, AnalysisError) else f"{type(error).__name__}: {first}"
