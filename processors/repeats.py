"""Finds events that are in the input twice, from the hashes that each chunk stores."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..common.hashing import Hashes, hash_rows
from .errors import InputError
from .result import Events, SelectedDataset, archive, nominal_name, tables_in
from .selecting.histograms import summed


def _hashes(chunk: Path, name: str) -> Hashes:
    """Return the "fingerprint" of each candidate, or the "number" that only data has."""
    with np.load(chunk) as stored:
        return stored.get(f"candidates/{name}", np.empty(0, np.uint64))


def _sorted(parts: Iterable[Hashes]) -> Hashes:
    # One buffer that grows and is sorted in place takes eight bytes for each hash.
    buffer = array("Q")
    for part in parts:
        buffer.frombytes(part.tobytes())
    hashes = np.frombuffer(buffer, np.uint64)
    hashes.sort()
    return hashes


def _distinct(rising: Hashes) -> Hashes:
    return np.concatenate([rising[:1], rising[1:][rising[1:] != rising[:-1]]])


def _repeated(parts: Iterable[Hashes]) -> Hashes:
    rising = _sorted(parts)
    return _distinct(rising[1:][rising[1:] == rising[:-1]])


def _find(hashes: Hashes, rising: Hashes) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the rows of the hashes that are among `rising`, and their places there."""
    places = np.searchsorted(rising, hashes).clip(max=len(rising) - 1)
    rows = np.flatnonzero(rising[places] == hashes)
    return rows, places[rows]


def _first_of(keys: NDArray[np.integer]) -> NDArray[np.int64]:
    """Return the place where each key first occurs."""
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    return first[group]


def _count_together(first: SelectedDataset, second: SelectedDataset) -> bool:
    """Pseudo-data may be drawn from the simulation, and one signal be reweighted to another."""
    if first.kind == second.kind == "signal":
        return (first.hypothesis, first.kappa_lambda) == (second.hypothesis, second.kappa_lambda)
    return (first.kind == "data") == (second.kind == "data")


def require_distinct_files(datasets: Sequence[SelectedDataset]) -> None:
    """Refuse two files that hold the same event. One file may hold it twice, with other tags."""
    # By the dataset's place too, since a file with several signal points may serve several.
    files: dict[tuple[int, str], list[Path]] = {}
    for place, dataset in enumerate(datasets):
        for location, chunk in zip(dataset.chunk_files, dataset.chunks, strict=True):
            # Events with numbers are counted once instead.
            if not (dataset.kind == "data" and len(_hashes(chunk, "number"))):
                files.setdefault((place, location), []).append(chunk)

    def fingerprints(file: tuple[int, str]) -> Hashes:
        return _distinct(_sorted(_hashes(chunk, "fingerprint") for chunk in files[file]))

    repeated = _repeated(map(fingerprints, files))
    if not len(repeated):
        return
    shared = {file: _find(fingerprints(file), repeated)[1] for file in files}
    for first, second in combinations([name for name in files if len(shared[name])], 2):
        if _count_together(datasets[first[0]], datasets[second[0]]) and (
            count := len(np.intersect1d(shared[first], shared[second], assume_unique=True))
        ):
            raise InputError(
                f"{first[1]} and {second[1]} hold the same events, at least {count}, which would "
                "count twice. List a merged file or its parts, not both."
            )


def recorded_before(
    datasets: Sequence[SelectedDataset],
) -> Iterator[tuple[Path, NDArray[np.int64]]]:
    """Yield the chunks of data with candidates that have come before, and those candidates' rows.

    Within one dataset the kinematics must agree too, since pseudo-data may reuse its numbers.
    """
    chunks = [(n, chunk) for n, d in enumerate(datasets) if d.kind == "data" for chunk in d.chunks]
    repeated = _repeated(_hashes(chunk, "number") for _, chunk in chunks)
    if not len(repeated):
        return
    found = [_find(_hashes(chunk, "number"), repeated) for _, chunk in chunks]
    sizes = [len(rows) for rows, _ in found]
    number = np.concatenate([places for _, places in found])
    dataset = np.repeat([n for n, _ in chunks], sizes)
    kinematics = np.concatenate(
        [
            _hashes(chunk, "fingerprint")[rows]
            for (_, chunk), (rows, _) in zip(chunks, found, strict=True)
        ]
    )
    again = dataset != dataset[_first_of(number)]
    again |= _first_of(hash_rows(number, kinematics)) != np.arange(len(number))
    parts = np.split(again, np.cumsum(sizes[:-1], dtype=int))
    for (_, chunk), (rows, _), own in zip(chunks, found, parts, strict=True):
        if own.any():
            yield chunk, rows[own]


def without_candidates(chunk: Path, rows: NDArray[np.int64]) -> bytes:
    """Return a chunk of data without these candidates, from the row of the last pick on."""
    with np.load(chunk) as stored:
        arrays, entries = {}, stored["candidates/entry"]
        each, ones = np.arange(len(entries)), np.ones(len(entries))
        weights = stored.get("candidates/weights", {"nominal": ones})
        for name in (n.removeprefix("histograms/") for n in stored if n.startswith("histograms/")):
            sums = arrays[f"histograms/{name}"] = stored[f"histograms/{name}"]
            fills = stored[f"candidates/fills/{nominal_name(name)}"]
            candidate, bins = fills[:, np.isin(fills[0], rows)]
            for side in sums.dtype.names or ["nominal"]:
                own = sums if side == "nominal" else sums[side]
                weight = ones if name == "cutflow_unweighted" else weights[side]
                own -= summed((candidate, bins), own.shape[1], weight, each)
        for name in tables_in(stored):
            kept = np.flatnonzero(~np.isin(stored[f"{name}/entry"], entries[rows]))
            arrays |= Events.of(stored, name).take(kept).arrays(name)
    return archive(arrays)
