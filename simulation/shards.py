"""The stored sample format, and the fileset that lists a folder of such shards."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import awkward as ak
import uproot

from ..common.files import write_whole
from .errors import SimulationError

FORMAT_VERSION = 3
_LABELS = ("hypothesis", "production_mode", "parameters")


def write_shard(path: Path, columns: Mapping[str, ak.Array], record: Mapping[str, Any]) -> None:
    """Write collections as Delphes names them, and a JSON record of how they were made."""
    with uproot.recreate(path, compression=uproot.LZMA(6)) as file:
        tree = file.mktree(
            "Delphes",
            {name: column.type.content for name, column in columns.items()},
            counter_name=lambda collection: f"{collection}_size",
            field_name=lambda collection, leaf: f"{collection}.{leaf}",
        )
        if len(columns["Event"]):
            tree.extend(columns)
        file["record"] = json.dumps({"format": FORMAT_VERSION, **record})


def read_record(path: Path) -> dict[str, Any]:
    try:
        with uproot.open(path) as file:
            record: dict[str, Any] = json.loads(file["record"])
    except (OSError, ValueError, KeyError) as error:
        raise SimulationError(f"{path} is not a readable shard: {error}") from error
    if record["format"] > FORMAT_VERSION:
        raise SimulationError(f"{path} has format {record['format']}, from a newer release.")
    # Format 1 knew one detector and no pilots.
    return {"detector": "paper", "pilot": False} | record


def records_in(
    folder: Path, read: Callable[[Path], dict[str, Any]] = read_record
) -> dict[Path, dict[str, Any]]:
    return {path: read(path) for path in sorted(folder.glob("*/*.root"))}


def _process_datasets(shards: Mapping[Path, Mapping[str, Any]]) -> dict[str, Any]:
    """One dataset for each slice; none until every slice has a shard, as yields would be low."""
    by_slice = defaultdict(list)
    for path, record in shards.items():
        by_slice[record["slice"]].append(path)
    # A later definition may have gained slices and labels, but changes nothing else.
    newest = max(shards.values(), key=lambda r: (len(r["definition"]["slices"]), r["format"]))
    process = newest["definition"]
    labels = {key: process[key] for key in _LABELS if process.get(key)}
    if set(by_slice) != {piece["name"] for piece in process["slices"]}:
        return {}

    def mean_xsec(paths: list[Path]) -> float:
        records = (shards[path] for path in paths)
        made = [(r["hard_events"], r["lo_xsec_fb"] * r.get("mean_factor", 1)) for r in records]
        return float(sum(n * xsec for n, xsec in made) / sum(n for n, _ in made))

    generated = {name: mean_xsec(paths) for name, paths in by_slice.items()}
    factor = process["k_factor"] or process["total_fb"] / sum(generated.values())
    return {
        f"{process['name']}_{name}": {
            "files": {f"{path.parent.name}/{path.name}": "Delphes" for path in paths},
            "metadata": {
                "process": process["name"],
                "signal": process["signal"],
                **labels,
                "kappa_lambda": process["kappa_lambda"],
                "xsec_fb": factor * generated[name] * shards[paths[0]]["branching"],
                "full_xsec_fb": factor * generated[name],
            },
        }
        for name, paths in by_slice.items()
    }


def _lists_only_shards(fileset: Path) -> bool:
    try:
        return all(
            re.fullmatch(rf"{re.escape(name)}_\d{{3}}\.root", file.replace("/", "_", 1))
            for name, dataset in json.loads(fileset.read_bytes()).items()
            for file in dataset["files"].keys()  # noqa: SIM118 (a list of files is not ours)
        )
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return False


def require_no_other_fileset(folder: Path) -> None:
    path = folder / "fileset.json"
    if path.exists() and not _lists_only_shards(path):
        raise SimulationError(f"{path} was not written by simulate. Choose another output folder.")


def write_fileset(folder: Path, records: Mapping[Path, dict[str, Any]]) -> Path:
    by_process: dict[str, dict[Path, dict[str, Any]]] = defaultdict(dict)
    for path, record in records.items():
        by_process[record["definition"]["name"]][path] = record
    fileset = {
        name: dataset
        for shards in by_process.values()
        for name, dataset in _process_datasets(shards).items()
    }
    write_whole(folder / "fileset.json", json.dumps(fileset, indent=1).encode() + b"\n")
    return folder / "fileset.json"
