"""Reads workspace and patch files, within limits of size and nesting."""

from __future__ import annotations

import json
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jsonpatch
import numpy as np
import pyhf

from ...common.documents import MAX_DEPTH, is_too_deep
from ..errors import StatsError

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
            # `likelihood_of` names the modifier behind a logarithm of zero.
            with np.errstate(all="ignore"):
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


def _operations(patch: Any, original: Spec) -> list[Spec]:
    if isinstance(patch, list):
        return patch
    if not isinstance(patch, dict) or "patches" not in patch:
        raise ValueError("it is neither a JSON patch nor a patchset")
    patchset = pyhf.PatchSet(patch)
    if len(patchset) != 1:
        raise ValueError(
            f"it holds {len(patchset)} patches; take one out with `pyhf patchset extract`"
        )
    for algorithm, digest in patchset.digests.items():
        if pyhf.utils.digest(original, algorithm) != digest:
            raise ValueError(
                "its digest is that of another workspace; of several, its own must come first"
            )
    return patchset.patches[0].patch


def apply_patches(spec: Spec, paths: Sequence[Path], *, original: Spec, name: str) -> Spec:
    """Change `spec` by each JSON patch, or patchset with one patch, in turn.

    A patchset must have been made for `original`. `name` stands for `spec` in errors.
    """
    patches = []
    for path in paths:
        patch = read_json(path)
        with pyhf_errors(f"cannot apply {path} to {name}"):
            patches.append(_operations(patch, original))
    copied = 0
    for path, operations in zip(paths, patches, strict=True):
        with pyhf_errors(f"cannot apply {path} to {name}"):
            spec, copied = apply_operations(spec, operations, copied)
    return spec


def apply_operations(spec: Spec, operations: Sequence[Spec], copied: int = 0) -> tuple[Spec, int]:
    """Change `spec` in place by one JSON patch. `copied` counts the characters copied so far."""
    for operation in operations:
        step = jsonpatch.JsonPatch([operation])
        if operation["op"] == "copy":
            source = jsonpatch.JsonPointer(operation.get("from", "")).resolve(spec)
            _require_shallow(source)
            copied += len(json.dumps(source))
        if copied > MAX_COPIED_CHARACTERS:
            raise ValueError(
                f"it copies more than the limit of {MAX_COPIED_CHARACTERS:,} characters"
            )
        spec = step.apply(spec, in_place=True)
    _require_shallow(spec)
    return spec, copied
