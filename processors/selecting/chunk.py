"""Takes one chunk of events through the list, under all its variations."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from ..definition.resolved import Definition
from ..errors import InputError
from ..readers.branches import Branches, FileOfEvents
from ..readers.objects import Objects
from ..result import Events, Graphs, in_control
from ..settings import Cuts
from . import weights
from .candidates import as_events, as_objects, candidates, fingerprints
from .decisions import Decisions, decide
from .evaluating import is_users
from .graphs import build_graphs
from .hashing import Hashes, hash_rows
from .histograms import candidates_fills, candidates_sums, row_sums
from .identity import former_identities, identities, rival_identities
from .kernels import Indices
from .kinematics import Array
from .scene import SOURCES, Scene, b_pairs, preselected, to_shift, with_two_tags
from .shifting import shifted

#: Variations go through the list together, which saves awkward's overhead, up to this many events.
_MOST_TOGETHER = 100_000


@dataclass(frozen=True)
class _Batch:
    """The candidates of some variations, one after another. Their column "variation" says which."""

    names: list[str]
    found: Scene
    events: ak.Array
    decisions: Decisions


@dataclass(frozen=True)
class ChunkSelector:
    definition: Definition
    cuts: Cuts
    objects: Objects
    branches: Branches
    #: The names that the dataset's process goes by; None for data.
    process: Collection[str] | None
    #: The entry in the file at which the chunk starts.
    start: int

    def run(self) -> tuple[dict[str, Array], dict[str, Events], dict[str, NDArray[Any]]]:
        """The histograms' sums, the events by variation, and what finds repeated candidates."""
        try:
            found = self._run()
            # A weight or a feature meets its NaN only after the cuts have been decided.
            return self._run() if self.branches.losses.came_late else found
        except InputError as error:
            # Our own variables may have failed on objects that a user's shift has moved.
            shifts = self.definition.shifts(self.process)
            for shift in reversed([s for s in shifts if any(map(is_users, s.sides.values()))]):
                others = tuple(each for each in self.definition.nuisances if each is not shift)
                replace(self, definition=replace(self.definition, nuisances=others)).run()
                raise shift.fault(f"the moved events cannot be used: {error}") from error
            raise

    def _run(self) -> tuple[dict[str, Array], dict[str, Events], dict[str, NDArray[Any]]]:
        batches = self._batches()
        first = next(batches)
        sums, record = self._histograms(first)
        selected = self._selected(first)
        for batch in batches:
            selected |= self._selected(batch)
        return sums, selected, record

    def cuts_passed(self) -> NDArray[np.bool_]:
        """Return whether each event passes each cut. It fails those that it has no objects for."""
        nominal = next(self._batches())
        passed = np.zeros((len(nominal.decisions.passed), len(self.branches)), bool)
        passed[0, self._with_b_pair()] = True
        own = nominal.found.columns["variation"] == 0
        passed[:, nominal.found.columns["entry"][own]] = nominal.decisions.passed[:, own]
        return passed

    def sample(self, most: int) -> tuple[Events, dict[str, Hashes]]:
        """Return the first nominal events that are selected, and their `rival_identities`."""
        nominal = replace(self, process=None)
        batch = next(nominal._batches())
        chosen = batch.decisions.selected & (np.cumsum(batch.decisions.selected) <= most)
        scene = preselected(self.objects, batch.found.columns["entry"][chosen])
        events = nominal._events(batch, chosen, with_graphs=True)["nominal"]
        return events, dict(rival_identities(scene, self.cuts, self.branches))

    @property
    def _file(self) -> FileOfEvents:
        return FileOfEvents(self.branches, [getattr(self.objects, n).prefix for n in SOURCES])

    @cached_property
    def _tagged(self) -> Indices:
        return with_two_tags(self.objects)

    def _with_b_pair(self) -> Indices:
        min_pt, _ = self.definition.cuts[0].range
        return self._tagged[b_pairs(self.objects.jets, self._tagged, min_pt, self.cuts)[0]]

    @cached_property
    def _with_tags(self) -> Scene:
        return to_shift(self.objects, self._tagged)

    @cached_property
    def _with_any_tags(self) -> Scene:
        """A user's shift may tag further jets, so it gets the events that lack tags too."""
        return to_shift(self.objects, np.flatnonzero(self.objects.jets.counts >= 2))

    def _identities(self, entry: Indices) -> tuple[Hashes, Hashes | None]:
        """Return `identity` and `former_identity`, which no shift changes."""
        if self.objects.hard_id is not None:
            return hash_rows(self.objects.hard_id[entry]), None
        distinct, place = np.unique(entry, return_inverse=True)
        former = former_identities(preselected(self.objects, distinct), self.cuts)
        return identities(self.branches, distinct)[place], former[place]

    def _variations(self) -> Iterator[tuple[str, Scene]]:
        yield "nominal", preselected(self.objects, self._tagged)
        for shift in self.definition.shifts(self.process):
            for name, move in shift.sides.items():
                scene = self._with_any_tags if is_users(move) else self._with_tags
                yield name, shifted(scene, as_objects(scene, self._file), shift, move, self.cuts)

    def _batches(self) -> Iterator[_Batch]:
        def decided(parts: dict[str, Scene]) -> _Batch:
            found = Scene.concatenate(list(parts.values()))
            events = as_events(found, self._file)
            decisions = decide(self.definition, events, self.branches.losses)
            return _Batch(list(parts), found, events, decisions)

        waiting: dict[str, Scene] = {}
        for name, scene in self._variations():
            found = candidates(scene, self.cuts)
            waiting[name] = found.with_columns(variation=np.full(len(found), len(waiting)))
            if sum(map(len, waiting.values())) > _MOST_TOGETHER:
                yield decided(waiting)
                waiting = {}
        if waiting:
            yield decided(waiting)

    def _histograms(self, batch: _Batch) -> tuple[dict[str, Array], dict[str, NDArray[Any]]]:
        objects, count = self.objects, int(np.sum(batch.found.columns["variation"] == 0))
        entry = batch.found.columns["entry"][:count]

        def hard_id(rows: Any) -> Indices | None:
            return None if objects.hard_id is None else objects.hard_id[rows]

        acting = self.definition.weights(self.process)
        weight = weights.corrected(acting, batch.events[:count], objects.weight[entry])
        fills = candidates_fills(self.definition, batch.events, batch.decisions, count)
        sums = candidates_sums(fills, self.definition, weight, hard_id(entry))
        # The first two rows also hold events that are no candidates.
        held: tuple[Any, ...] = slice(None), self._with_b_pair()
        for place, rows in enumerate(held):
            sums["cutflow"][:, place] = row_sums(objects.weight[rows], hard_id(rows))
            sums["cutflow_unweighted"][:, place] = len(objects.weight[rows])

        record: dict[str, NDArray[Any]] = {"fingerprint": fingerprints(batch.found)[:count]}
        if objects.numbers is not None:
            record["number"] = hash_rows(*(column[entry] for column in objects.numbers))
            record["entry"] = self.start + entry
            record |= {f"fills/{name}": np.array(each, np.int32) for name, each in fills.items()}
        return sums, record

    def _selected(self, batch: _Batch) -> dict[str, Events]:
        decisions = batch.decisions
        selected = self._events(batch, decisions.selected, with_graphs=True)
        if any(region.inverts for region in self.definition.regions):
            inside = (decisions.region > 0) & ~decisions.selected
            controls = self._events(batch, inside, with_graphs=False)
            selected |= {in_control(name): events for name, events in controls.items()}
        return selected

    def _events(
        self, batch: _Batch, chosen: NDArray[np.bool_], *, with_graphs: bool
    ) -> dict[str, Events]:
        objects, rows = self.objects, np.flatnonzero(chosen)
        scene = batch.found.take(rows)
        events, entry = as_events(scene, self._file), scene.columns["entry"]
        acting, flavour = self.definition.weights(self.process), scene.objects["leptons"]["flavour"]
        identity, former_identity = self._identities(entry)
        together = Events(
            build_graphs(scene, events, self.definition.features)
            if with_graphs
            else Graphs.without_nodes(len(rows)),
            identity,
            weights.corrected(acting, events, objects.weight[entry]),
            flavour[0::2] == flavour[1::2],
            {},
            None if objects.kappa_terms is None else objects.kappa_terms[entry],
            self.start + entry,
            batch.decisions.region[rows] if self.definition.regions else None,
            former_identity=former_identity,
        )
        ends = np.searchsorted(scene.columns["variation"], np.arange(len(batch.names) + 1))
        apart = {n: together.part(ends[i], ends[i + 1]) for i, n in enumerate(batch.names)}
        if "nominal" in apart:
            varied = weights.varied(acting, events[: ends[1]], objects.weight[entry[: ends[1]]])
            apart["nominal"] = replace(apart["nominal"], varied_weights=varied)
        return apart
