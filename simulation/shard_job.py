"""Makes one shard: MadGraph, Pythia, Delphes and the record."""

from __future__ import annotations

import hashlib
import os
import tempfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import awkward as ak
import numpy as np

from . import chain, coupling, madgraph
from .definitions import Process, Slice
from .detected import COLLECTIONS, read_detector_output
from .detectors import PAPER, Detector
from .errors import SimulationError
from .generators import Generators
from .importance import Importance, load_importance
from .pilots import append_stages
from .reach import remaining_cuts
from .shards import write_shard
from .skim import in_skim

MAX_SHARDS = 1000
_SEED_BLOCKS = 3000
#: Pythia gives up on an event now and then. More than this share would bias the yield.
_MAX_FAILED_SHARE = 0.01
_LOG_CHARACTERS = 100_000


@dataclass(frozen=True)
class Recipe:
    """What all shards of a run share."""

    detector: Detector = PAPER
    importance: Importance = field(default_factory=load_importance)
    #: Pilot shards have their own seeds, are marked, and keep what an importance is fitted to.
    pilot: bool = False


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
        """The shard, or one line on why it failed and then the end of its log."""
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
            "sum_weights": counters["trials"],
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
        columns = {name: events[name] for name in COLLECTIONS}
        columns["Event"] = self._event_column(generators, events, work)
        write_shard(work / "shard.root", columns, record)
        if recipe.pilot:
            append_stages(output, work / "shard.root")
        return work / "shard.root"

    def _event_column(self, generators: Generators, events: ak.Array, work: Path) -> ak.Array:
        hard_event = ak.to_numpy(events.HardEvent).astype(np.int64)
        name = f"pilot/{self}" if self.recipe.pilot else str(self)
        prefix = int.from_bytes(hashlib.sha256(name.encode()).digest()[:5]) << 23
        leaves = {"Weight": ak.to_numpy(events.Weight), "HardId": prefix + hard_event}
        if self.recipe.detector.name == PAPER.name:
            leaves["InSkim"] = in_skim(events).astype(np.uint8)
        if self.process.signal and "h h" in self.process.matrix_element(self.piece)[0]:
            used, position = np.unique(hard_event, return_inverse=True)
            m_hh, cosine = (column[used] for column in coupling.higgs_pairs(work / "events.lhe"))
            leaves["MHH"] = m_hh[position].astype(np.float32)
            if self.process.kappa_lambda == 1:
                terms = coupling.kappa_terms(generators, self.process, m_hh, cosine, work)
                leaves |= {f"Kappa{power}": terms[position, power] for power in range(3)}
        # Delphes keeps even the event's own numbers in a list of one.
        return ak.unflatten(ak.zip(leaves), np.ones(len(events), dtype=np.int64))
