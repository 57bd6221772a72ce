"""Makes one shard: MadGraph, Pythia, Delphes, skim and record."""

from __future__ import annotations

import hashlib
import time
import zlib
from dataclasses import dataclass
from pathlib import Path

import awkward as ak
import numpy as np

from simulation import chain, coupling, madgraph, slim
from simulation.constants import COVERAGE
from simulation.definitions import Process, Slice
from simulation.errors import SimulationError
from simulation.generators import Generators
from simulation.shards import write_shard

MAX_SHARDS = 1000
#: Pythia gives up on an event now and then. More than this share would bias the yield.
_MAX_FAILED_SHARE = 0.01


@dataclass(frozen=True)
class ShardJob:
    process: Process
    piece: Slice
    index: int
    events: int

    @property
    def name(self) -> str:
        return f"{self.process.name}/{self.piece.name}_{self.index:03d}"

    @property
    def seed(self) -> int:
        # MadGraph adds small offsets for its channels, and both generators stop at 9 × 10⁸.
        block = zlib.crc32(f"{self.process.name}/{self.piece.name}".encode()) % 3000
        return 1 + 293 * (block * MAX_SHARDS + self.index)

    def run(self, generators: Generators, work: Path, output: Path) -> None:
        start = time.monotonic()
        xsec = madgraph.generate(generators, self.process, self.piece, self.events, self.seed, work)
        madgraph_seconds = time.monotonic() - start
        shower = chain.shower_card(self.process, self.piece, self.seed)
        detector = chain.detector_changes()
        simulated, counters = slim.read_detector_output(
            chain.shower_and_detect(
                generators,
                work,
                shower=shower,
                detector=detector,
                pile_up=chain.pile_up_file(generators),
            )
        )
        if counters["failed"] > 1 + _MAX_FAILED_SHARE * counters["showered"]:
            raise SimulationError(f"Pythia failed on {counters['failed']:.0f} events")
        events = slim.skim(slim.force_tags(simulated))
        record = {
            "sum_weights": counters["trials"],
            "coverage": COVERAGE,
            "slice": self.piece.name,
            "index": self.index,
            "seed": self.seed,
            "hard_events": round(counters["trials"] / self.piece.copies),
            "requested_events": self.events,
            "lo_xsec_fb": xsec,
            "branching": self.process.branching,
            "definition": self.process.model_dump(mode="json"),
            "versions": generators.versions(),
            "pile_up": {"events": chain.PILE_UP_EVENTS, "seed": chain.PILE_UP_SEED},
            "cards": {
                "process": madgraph.process_card(self.process, self.piece),
                "run": madgraph.run_card(self.process, self.events, self.seed),
                "shower": shower,
                "detector": detector,
            },
            "cost": {**counters, "detected": len(simulated), "madgraph_seconds": madgraph_seconds},
        }
        columns = {name: events[name] for name in slim.COLLECTIONS}
        columns["Event"] = self._event_column(generators, events, work)
        write_shard(output / f"{self.name}.root", columns, record)

    def _event_column(self, generators: Generators, events: ak.Array, work: Path) -> ak.Array:
        hard_event = ak.to_numpy(events.HardEvent).astype(np.int64)
        prefix = int.from_bytes(hashlib.sha256(self.name.encode()).digest()[:5]) << 23
        leaves = {"Weight": ak.to_numpy(events.Weight), "HardId": prefix + hard_event}
        if self.process.signal:
            used, position = np.unique(hard_event, return_inverse=True)
            m_hh, cosine = (column[used] for column in coupling.higgs_pairs(work / "events.lhe"))
            leaves["MHH"] = m_hh[position].astype(np.float32)
            if self.process.kappa_lambda == 1:
                terms = coupling.kappa_terms(generators, self.process, m_hh, cosine, work)
                leaves |= {f"Kappa{power}": terms[position, power] for power in range(3)}
        # Delphes keeps even the event's own numbers in a list of one.
        return ak.unflatten(ak.zip(leaves), np.ones(len(events), dtype=np.int64))
