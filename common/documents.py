"""Reads the files that users write by hand, and words their faults."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from .errors import AnalysisError

MAX_DEPTH = 32
#: Of TOML or JSON. Ends are optional, so that an unfinished string is passed over only once.
_STRING_OR_COMMENT = re.compile(
    r'"""(?:[^"\\]++|\\.|"(?!""))*+"{0,5}'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}"
    r'|"(?:[^"\\\n]++|\\.)*+"?'
    r"|'[^'\n]*+'?"
    r"|#[^\n]*+",
    re.DOTALL,
)
_DEEP_KEY = re.compile(rf"(?:\.[ \t]*+[\w-]++[ \t]*+){{{MAX_DEPTH}}}")


def is_too_deep(document: Any) -> bool:
    level, nested = [document], (dict, list)
    for _ in range(MAX_DEPTH):
        tables = (each for each in level if isinstance(each, nested))
        level = [item for t in tables for item in (t.values() if isinstance(t, dict) else t)]
    return any(isinstance(each, nested) for each in level)


def read_document(path: Path, parse: Callable[[str], Any], max_megabytes: int) -> Any:
    """Read a TOML or JSON file, within the limits on size and nesting."""
    try:
        with path.open("rb") as file:
            raw = file.read(max_megabytes * 2**20 + 1)
        if len(raw) > max_megabytes * 2**20:
            raise ValueError(f"it is larger than the limit of {max_megabytes} MB")
        text = raw.decode("utf-8-sig")
        # A TOML parser's memory grows with the square of a dotted key's length.
        if _DEEP_KEY.search(_STRING_OR_COMMENT.sub("s", text)):
            raise RecursionError
        document = parse(text)
        if is_too_deep(document):
            raise RecursionError
        return document
    except OSError as error:
        raise AnalysisError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise AnalysisError(f"{path}: it is not UTF-8 text; save it as UTF-8") from error
    except RecursionError as error:
        raise AnalysisError(f"{path}: it is nested more than {MAX_DEPTH} levels deep") from error
    except ValueError as error:
        raise AnalysisError(f"{path}: {error}") from error


def nearest(key: str, known: Iterable[str], cutoff: float = 0.0) -> str | None:
    return next(iter(difflib.get_close_matches(key.lower(), known, 1, cutoff)), None)


def explain(error: ValidationError, prefix: str = "") -> str:
    def sentence(fault: Any) -> str:
        place = ".".join(filter(None, [prefix, *map(str, fault["loc"])]))
        message = fault["msg"].removeprefix("Value error, ")
        return f"{place}: {message}" if place else message

    return "; ".join(map(sentence, error.errors()))
