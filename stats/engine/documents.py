"""Reads workspace and patch files, within limits of size and nesting."""

from __future__ import annotations

import copy
import json
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jsonpatch

from ...common.documents import MAX_DEPTH, is_too_deep, nearest
from ..errors import StatsError

if TYPE_CHECKING:
    import pyhf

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


def _require_shallow(document: Any) -> None:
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
        _require_shallow(document)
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
    return spec


def patchset_of(document: Any, original: Spec) -> pyhf.PatchSet:
    """Call it within `pyhf_errors`. The patchset must have been made for `original`."""
    if not isinstance(document, dict) or "patches" not in document:
        raise ValueError("it is no patchset, since it has no list of patches")
    import pyhf  # slow, and nothing else in a limit needs it

    patchset = pyhf.PatchSet(document)
    for algorithm, digest in patchset.digests.items():
        if pyhf.utils.digest(original, algorithm) != digest:
            raise ValueError(
                "its digest is that of another workspace; of several, its own must come first"
            )
    return patchset


def _chosen_patch(document: Any, original: Spec, point: str | None) -> tuple[str, list[Spec]]:
    if not isinstance(document, dict) or "patches" not in document:
        raise ValueError("it is neither a JSON patch nor a patchset")
    patches = {each.name: each.patch for each in patchset_of(document, original)}
    if point is not None and point in patches:
        return point, patches[point]
    if len(patches) == 1:
        return patches.popitem()
    if point is None:
        raise ValueError(
            f"it holds {len(patches)} patches; choose one, as in --point {next(iter(patches))}, "
            "or take them all with scan --patchset"
        )
    raise ValueError(f"it has no point {point!r}; did you mean {nearest(point, patches)}?")


def apply_patches(
    spec: Spec, paths: Sequence[Path], *, original: Spec, name: str, point: str | None = None
) -> Spec:
    """`spec` after each JSON patch in turn. A patchset gives its `point`, or its only patch.

    A patchset must have been made for `original`. `name` stands for `spec` in errors.
    """
    patches, points = [], set()
    for path in paths:
        patch = read_json(path)
        if not isinstance(patch, list):
            with pyhf_errors(f"cannot apply {path} to {name}"):
                taken, patch = _chosen_patch(patch, original, point)
            points.add(taken)
        patches.append(patch)
    if point is not None and point not in points:
        raise StatsError(f"no patchset with the point {point!r} was given for {name}")
    copied = 0
    for path, operations in zip(paths, patches, strict=True):
        with pyhf_errors(f"cannot apply {path} to {name}"):
            spec, copied = apply_operations(spec, operations, copied)
            _require_shallow(spec)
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
            _require_shallow(source)
            copied += len(json.dumps(source))
        if copied > MAX_COPIED_CHARACTERS:
            raise ValueError(
                f"it copies more than the limit of {MAX_COPIED_CHARACTERS:,} characters"
            )
        spec = _changed(spec, operation)
    return spec, copied
