"""Reads workspace and patch files, within limits of size and nesting."""

from __future__ import annotations

import copy
import json
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jsonpatch

from ...common.documents import MAX_DEPTH, is_too_deep
from ..errors import StatsError
from .datacard.document import CARDS

Spec = dict[str, Any]

MAX_MEGABYTES = 100
#: In all patches together. `copy` can double a document with each line.
MAX_COPIED_CHARACTERS = 5_000_000


@contextmanager
def pyhf_errors(context: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            # pyhf 0.7 validates through an interface that jsonschema has deprecated.
            warnings.filterwarnings("ignore", "jsonschema.RefResolver", DeprecationWarning)
            yield
    # pyhf's exceptions share no base class, and some bad input trips an assert or a KeyError.
    except Exception as error:
        cause = " ".join(str(error).split())[:300] or "its modifiers are inconsistent"
        raise StatsError(f"{context}: {cause}") from error


def _finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(f"{text[:30]} is not a finite number")
    return value


def _whole(text: str) -> int:
    _finite(text)
    return int(text)


def require_shallow(document: Any) -> None:
    if is_too_deep(document):
        raise RecursionError(f"the result is nested deeper than the limit of {MAX_DEPTH} levels")


def read_json(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_MEGABYTES * 2**20 + 1)
        if len(raw) > MAX_MEGABYTES * 2**20:
            raise StatsError(f"{path} is larger than the limit of {MAX_MEGABYTES} MB")
        # Given bytes, json detects the encoding and a byte-order mark.
        document = json.loads(raw, parse_float=_finite, parse_int=_whole, parse_constant=_finite)
        require_shallow(document)
    except OSError as error:
        raise StatsError(f"cannot read {path}: {error.strerror}") from error
    except RecursionError as error:
        message = f"{path} is nested deeper than the limit of {MAX_DEPTH} levels"
        raise StatsError(message) from error
    except ValueError as error:
        raise StatsError(f"{path} is not valid JSON: {error}") from error
    return document


def read_spec(path: Path) -> Spec:
    spec = read_json(path)
    if not isinstance(spec, dict) or "channels" not in spec:
        raise StatsError(f"{path} is not a pyhf workspace: it has no channels")
    if CARDS in spec:
        raise StatsError(f"{path} is not a pyhf workspace: it has the key {CARDS!r}")
    return spec


def _changed(spec: Spec, operation: Spec) -> Spec:
    """Only the lists and objects on the operation's path are copied."""
    step, path = jsonpatch.JsonPatch([operation]), jsonpatch.JsonPointer(operation["path"])
    if operation["op"] == "move":
        source = jsonpatch.JsonPointer(operation["from"])
        if path != source and path.contains(source):
            raise ValueError("it moves a value into itself")
        adding = {"op": "add", "path": path.path, "value": source.resolve(spec)}
        return _changed(_changed(spec, {"op": "remove", "path": source.path}), adding)
    parent: Any = copy.copy(spec)
    spec = parent
    for part in path.parts[:-1]:
        child = copy.copy(path.walk(parent, part))
        parent[path.get_part(parent, part)] = child
        parent = child
    return step.apply(spec, in_place=True)


def apply_operations(spec: Spec, operations: Sequence[Spec], copied: int = 0) -> tuple[Spec, int]:
    """`spec` after one JSON patch. Neither is changed, and the result shares parts with both.

    `copied` counts the characters that `copy` operations have added so far.
    """
    for operation in operations:
        if isinstance(operation, dict) and operation.get("op") == "copy":
            source = jsonpatch.JsonPointer(operation.get("from", "")).resolve(spec)
            require_shallow(source)
            copied += len(json.dumps(source))
        if copied > MAX_COPIED_CHARACTERS:
            raise ValueError(
                f"it copies more than the limit of {MAX_COPIED_CHARACTERS:,} characters"
            )
        cards, spec = spec.get(CARDS), _changed(spec, operation)
        if not isinstance(spec, dict) or spec.get(CARDS) is not cards:
            raise ValueError("a patch must leave a workspace, and cannot change a datacard")
    return spec, copied
