"""Writes a bundle again with each event several times over. It is good for timing alone."""

from __future__ import annotations

import json
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from hh_analysis.processors.readers.shards import HARD_EVENT_BITS


def _copy(name: str, objects: ak.Array, number: int) -> ak.Array:
    """Return a collection turned about the beam, so that no result of one copy serves another."""
    if name == "Event":
        # No shard has so many hard events that it needs the last four of their bits.
        return ak.with_field(objects, objects.HardId + (number << HARD_EVENT_BITS - 4), "HardId")
    phi = (objects.Phi + np.pi + 0.37 * number) % (2 * np.pi) - np.pi
    return ak.with_field(objects, ak.values_astype(phi, np.float32), "Phi")


def _write_shard(source: Path, target: Path, times: int) -> None:
    with uproot.open(source) as file:
        record = json.loads(file["record"])
        branches = file["Delphes"].arrays(filter_name="*.*", how=dict)
    leaves: dict[str, dict[str, ak.Array]] = {}
    for branch, values in branches.items():
        name, leaf = branch.split(".")
        leaves.setdefault(name, {})[leaf] = values
    columns = {
        name: ak.concatenate([_copy(name, ak.zip(own), number) for number in range(times)])
        for name, own in leaves.items()
    }
    target.parent.mkdir(parents=True, exist_ok=True)
    with uproot.recreate(target, compression=uproot.ZLIB(1)) as file:
        types = {name: column.type.content for name, column in columns.items()}
        naming = {"counter_name": "{}_size".format, "field_name": "{}.{}".format}
        tree = file.mktree("Delphes", types, **naming)
        if len(columns["Event"]):
            tree.extend(columns)
        file["record"] = json.dumps(record | {"sum_weights": times * record["sum_weights"]})


def enlarged(fileset: Path, folder: Path, times: int) -> Path:
    """Return a fileset in `folder` with the same yields from up to 16 times the events."""
    target = folder / fileset.name
    if not target.exists():
        for dataset in json.loads(fileset.read_text()).values():
            for name in dataset["files"]:
                _write_shard(fileset.parent / name, folder / name, times)
        target.write_text(fileset.read_text())
    return target
