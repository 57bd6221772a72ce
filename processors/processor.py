"""The coffea processor: objects, cuts, histograms and graphs, for every variation in one pass."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import awkward as ak
import numpy as np
from coffea.processor import ProcessorABC

from .cuts import (
    Candidates,
    apply_cuts,
    find_candidates,
    hard_enough,
    particles,
    tagged_pairs,
    with_jet_scale,
)
from .graphs import build_graphs
from .hashing import fingerprint, hash_rows, identity
from .histograms import filled_histograms
from .readers import delphes, nanoaod
from .readers.objects import Objects
from .result import Events
from .settings import CUTS, SelectionSettings


@dataclass
class HiggsPairProcessor(ProcessorABC):
    """Returns `{dataset: {"histograms": {name: Hist}, "events": {variation: [Events]}, …}}`.

    "candidates" serves `processors.repeats`, and "negative_weights" is the size of their sum.
    Weights are the generator's own; `processors.combine` turns them into cross sections.
    """

    settings: SelectionSettings = field(default_factory=SelectionSettings)

    def process(self, events: ak.Array) -> dict[str, Any]:
        is_data, cuts = bool(events.metadata.get("data")), self.settings.cuts
        reader = nanoaod if nanoaod.MARKS & set(events.fields) else delphes
        objects = reader.read(events, self.settings, is_data=is_data)
        if (factor := events.metadata.get("outside_skim", 1)) != 1 and not is_data:
            weight = objects.weight * np.where(objects.in_skim, 1, factor)
            objects = replace(objects, weight=weight)
        tagged, jet_rows = tagged_pairs(objects.jets, cuts)
        nominal = find_candidates(objects, tagged, jet_rows, cuts)
        selection, values = apply_cuts(nominal, cuts)
        start = events.metadata.get("entrystart", 0)

        # Softer jets are followed only for the sake of the jet energy variation.
        accepted = nominal.b2.pt > cuts.jet_pt
        rows = nominal.events[accepted]
        passed = np.column_stack([selection.all(cut) for cut in CUTS[1:]])[accepted]
        variables = np.column_stack([values[cut] for cut in CUTS[1:]])[accepted]
        first_rows = (
            np.arange(len(events)),
            tagged[hard_enough(objects.jets["pt"][jet_rows[:, 1]].astype(np.float64), cuts)],
        )
        histograms = filled_histograms(
            first_rows, rows, passed, variables, objects.weight, objects.hard_id
        )
        candidates: dict[str, Any] = {"fingerprint": fingerprint(objects, nominal)[accepted]}
        if objects.numbers is not None:
            number = hash_rows(*(column[rows] for column in objects.numbers))
            candidates.update(number=number, entry=start + rows, passed=passed, values=variables)

        # The jet energy scale moves neither leptons nor angles.
        possible = nominal[selection.all("two_leptons", "dr_ll", "dr_bb", "m_ll")]
        scales = self.settings.variations.jet_scales(is_data=is_data)
        varied = with_jet_scale(possible, objects.jets, cuts, list(scales.values()))
        selected = {
            name: [self._events(objects, found, start, scale, name == "nominal" and not is_data)]
            for (name, scale), found in zip(scales.items(), varied, strict=True)
        }
        output = {
            "histograms": histograms,
            "events": selected,
            "candidates": [candidates],
            "negative_weights": -objects.weight.clip(max=0).sum(),
        }
        return {events.metadata["dataset"]: output}

    def postprocess(self, accumulator: Any) -> Any:
        return accumulator

    def _events(
        self,
        objects: Objects,
        candidates: Candidates,
        start: int,
        jet_scale: float,
        vary_tags: bool,
    ) -> Events:
        selected = candidates[apply_cuts(candidates, self.settings.cuts)[0].all()]
        return Events(
            build_graphs(objects, selected, self.settings, jet_scale),
            identity(objects, selected),
            objects.weight[selected.events],
            selected.same_flavour,
            self._b_tag_factors(objects, selected) if vary_tags else {},
            None if objects.kappa_terms is None else objects.kappa_terms[selected.events],
            start + selected.events,
        )

    def _b_tag_factors(self, objects: Objects, selected: Candidates) -> dict[str, Any]:
        """How much likelier each event's tags become if the efficiency for b jets changes."""
        cuts, variations = self.settings.cuts, self.settings.variations
        rows, owner = objects.jets.rows(selected.events)
        jets, tagged = particles(objects.jets, rows), objects.jets["tagged"][rows]
        counts = objects.jets["true_b"][rows] & (jets.pt > cuts.jet_pt)
        counts &= np.abs(jets.eta) < cuts.jet_eta
        found = np.bincount(owner[counts & tagged], minlength=len(selected.events))
        missed = np.bincount(owner[counts & ~tagged], minlength=len(selected.events))
        efficiency = variations.b_tag_efficiency
        return {
            name: factor**found * ((1 - efficiency * factor) / (1 - efficiency)) ** missed
            for name, factor in (
                ("btag_up", 1 + variations.b_tag),
                ("btag_down", 1 - variations.b_tag),
            )
            if variations.b_tag
        }
