"""The list of luminosity blocks in which the whole detector worked: CMS's "golden JSON"."""

from __future__ import annotations

import json
import tempfile
import zlib
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...common.documents import read_document
from ...common.shipping import Shipped

_MAX_MEGABYTES = 16
_LARGEST = 2**32 - 1


def _merged(run: str, ranges: Any) -> list[list[int]]:
    """LumiMask misreads ranges that overlap or are out of order."""
    if not isinstance(ranges, list) or not all(
        isinstance(pair, list)
        and [type(end) for end in pair] == [int, int]
        and 1 <= pair[0] <= pair[1] <= _LARGEST
        for pair in ranges
    ):
        raise ValueError(f"run {run} must have a list of [first, last] blocks, counted from 1")
    merged: list[list[int]] = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1][1] = max(merged[-1][1], last)
        else:
            merged.append([first, last])
    return merged


def _runs(pairs: list[tuple[str, Any]]) -> dict[int, list[list[int]]]:
    runs: dict[int, list[list[int]]] = {}
    for run, ranges in pairs:
        if not (run.isdecimal() and int(run) <= _LARGEST):
            raise ValueError(f"{run[:40]!r} is not the number of a run")
        runs[int(run)] = _merged(run, runs.get(int(run), []) + _merged(run, ranges))
    return dict(sorted(runs.items()))


def _parse(text: str) -> dict[int, list[list[int]]]:
    runs = json.loads(text, object_pairs_hook=_runs)
    if not isinstance(runs, dict) or not any(runs.values()):
        raise ValueError('it must list certified blocks by run, as in {"315257": [[1, 88]]}')
    return runs


def read_mask(path: Path) -> Shipped[bytes]:
    runs = read_document(path, _parse, _MAX_MEGABYTES)
    return Shipped.of(zlib.compress(json.dumps(runs).encode()))


@lru_cache(maxsize=16)
def _opened(mask: Shipped[bytes]) -> Any:
    from coffea.lumi_tools import LumiMask

    with tempfile.TemporaryDirectory() as folder:  # LumiMask takes only a file
        path = Path(folder, "certified.json")
        path.write_bytes(zlib.decompress(mask.open()))
        return LumiMask(str(path))


def is_certified(mask: Shipped[bytes], runs: Any, blocks: Any) -> NDArray[np.bool_]:
    return np.asarray(_opened(mask)(np.array(runs, np.uint32), np.array(blocks, np.uint32)))
