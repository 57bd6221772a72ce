"""Makes one shard: MadGraph, Pythia, Delphes and the record."""

from __future__ import annotations

import hashlib
import os
import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import awkward as ak
import numpy as np

from . import chain, coupling, madgraph
from .definitions import Process, Slice
from .detected import read_detector_output
from .detectors import Detector
from .errors import SimulationError
from .generators import Generators
from .importance import Importance
from .pilots import append_stages
from .reach import remaining_cuts
from .rounding import rounded
from .shards import write_shard

MAX_SHARDS = 1000
_SEED_BLOCKS = 3000
#: Pythia gives up on an event now and then. More than this share would bias the yield.
_MAX_FAILED_SHARE = 0.01
_LOG_CHARACTERS = 100_000
#: The native program writes these for studies of a detector. A shard leaves them out.
_NOT_STORED = ("GenMissingET", "IsolationVarRhoCorr")


@dataclass(frozen=True)
class Recipe:
    """What all shards of a run share."""

    detector: Detector
    importance: Importance
    #: Pilot shards have their own seeds, are marked, and keep what an importance is fitted to.
    pilot: bool = False


def _is_stored(name: str) -> bool:
    return name not in _NOT_STORED


def _child_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


@dataclass(frozen=True)
class ShardJob:
    process: Process
    piece: Slice
    index: int
    events: int
    recipe: Recipe

    def __str__(self) -> str:
        return f"{self.process.name}/{self.piece.name}_{self.index:03d}"

    @property
    def seed(self) -> int:
        # MadGraph adds small offsets for its channels, and both generators stop at 9 × 10⁸.
        block = zlib.crc32(f"{self.process.name}/{self.piece.name}".encode())
        block += self.recipe.pilot * _SEED_BLOCKS // 2
        return 1 + 293 * (block % _SEED_BLOCKS * MAX_SHARDS + self.index)

    def can_run_here(self) -> bool:
        return Generators().installed

    def run(self) -> bytes | str:
        """Return the shard, or one line on why it failed and then the end of its log."""
        with tempfile.TemporaryDirectory(prefix="hh-shard-") as work:
            log = Path(work) / "log"
            log.touch()
            try:
                return self.make(Generators(), Path(work)).read_bytes()
            except SimulationError as error:
                cause = str(error).removesuffix(f"; see {log}")
                return f"{cause}\n{log.read_text(errors='replace')[-_LOG_CHARACTERS:]}"

    def make(self, generators: Generators, work: Path) -> Path:
        process, piece, recipe = self.process, self.piece, self.recipe
        madgraph.gridpack(generators, process, piece)  # made once, so no part of a shard's cost
        start = _child_seconds()
        xsec = madgraph.generate(generators, process, piece, self.events, self.seed, work)
        pairs = None
        if process.makes_higgs_pairs(piece):
            pairs = coupling.HiggsPairs.of(generators, process, work)
        madgraph_seconds = _child_seconds() - start
        shower = chain.shower_card(process, piece, self.seed, pilot=recipe.pilot)
        output = chain.shower_and_detect(
            generators, work, shower, recipe.detector, recipe.importance
        )
        events, counters = read_detector_output(output)
        if counters["failed"] > 1 + _MAX_FAILED_SHARE * counters["showered"]:
            raise SimulationError(f"Pythia failed on {counters['failed']:.0f} events")
        reach = {**recipe.detector.reach, **remaining_cuts(process, piece)}
        if "jet_eta" in recipe.detector.reach:
            reach["jet_eta"] = min(reach["jet_eta"], recipe.detector.reach["jet_eta"])
        record = {
            **(pairs.sums(counters["trials"]) if pairs else {"sum_weights": counters["trials"]}),
            "detector": recipe.detector.name,
            "pilot": recipe.pilot,
            "reach": reach,
            "slice": piece.name,
            "index": self.index,
            "seed": self.seed,
            "hard_events": round(counters["hard_events"]),
            "requested_events": self.events,
            "lo_xsec_fb": xsec * counters["trials"] / (counters["hard_events"] * piece.copies),
            "branching": process.branching,
            "definition": process.model_dump(mode="json"),
            "importance": recipe.importance.digest,
            "versions": generators.versions(),
            "pile_up": {"events": chain.PILE_UP_EVENTS, "seed": chain.PILE_UP_SEED},
            "cards": {
                "process": madgraph.process_card(process, piece),
                "run": madgraph.run_card(process, piece),
                "shower": shower,
                "detector": next(iter(recipe.detector.own.values()), "") + recipe.detector.appendix,
            },
            "cost": {**counters, "madgraph_seconds": madgraph_seconds},
        }
        write_shard(work / "loose.root", self._columns(events, pairs), record)
        # ROOT compresses a file's headers too, which saves 55 kB a shard.
        repack = [generators.tools / "bin/hadd", "-ff", "shard.root", "loose.root"]
        generators.run(repack, work, work / "log")
        if recipe.pilot:
            append_stages(output, work / "shard.root")
        return work / "shard.root"

    def _columns(self, events: ak.Array, pairs: coupling.HiggsPairs | None) -> dict[str, ak.Array]:
        """Return the collections that the shard stores."""
        columns = {
            name: rounded(name, events[name, [f for f in events[name].fields if _is_stored(f)]])
            for name in events.fields
            if events[name].fields and name != "Shower" and _is_stored(name)
            if not (self.process.photon_pairs and name.endswith("Track"))
        }
        hard_event = ak.to_numpy(events.HardEvent).astype(np.int64)
        weights = {"Weight": events.Weight * (pairs.factor[hard_event] if pairs else 1)}
        if "Shower" in events.fields:
            weights |= {f"Shower{name}": events.Shower[name][:, 0] for name in events.Shower.fields}
        name = f"pilot/{self}" if self.recipe.pilot else str(self)
        prefix = int.from_bytes(hashlib.sha256(name.encode()).digest()[:5]) << 23
        exact = {"HardId": prefix + hard_event, **(pairs.leaves(hard_event) if pairs else {})}
        # Delphes keeps even the event's own numbers in a list of one.
        ones = np.ones(len(events), dtype=np.int64)
        event = rounded("Event", ak.unflatten(ak.zip(weights), ones))
        for leaf, values in exact.items():
            event = ak.with_field(event, ak.unflatten(values, ones), leaf)
        return columns | {"Event": event}
