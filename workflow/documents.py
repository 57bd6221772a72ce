"""Reads the files that users write by hand, and words their faults."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from workflow.errors import WorkflowError


def read_document(path: Path, parse: Callable[[str], Any], max_megabytes: int) -> Any:
    try:
        with path.open("rb") as file:
            raw = file.read(max_megabytes * 2**20 + 1)
        if len(raw) > max_megabytes * 2**20:
            raise ValueError(f"it is larger than the limit of {max_megabytes} MB")
        return parse(raw.decode("utf-8-sig"))
    except OSError as error:
        raise WorkflowError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise WorkflowError(f"{path}: it is not UTF-8 text; save it as UTF-8") from error
    except RecursionError as error:
        raise WorkflowError(f"{path}: it is nested too deeply") from error
    except ValueError as error:
        raise WorkflowError(f"{path}: {error}") from error


def nearest(key: str, known: Iterable[str], cutoff: float = 0.0) -> str | None:
    return next(iter(difflib.get_close_matches(key.lower(), known, 1, cutoff)), None)


def explain(error: ValidationError, prefix: str = "") -> str:
    def sentence(fault: Any) -> str:
        place = ".".join(filter(None, [prefix, *map(str, fault["loc"])]))
        message = fault["msg"].removeprefix("Value error, ")
        return f"{place}: {message}" if place else message

    return "; ".join(map(sentence, error.errors()))
