"""Which cuts a dataset's shards can answer, and where its distributions are whole.

A shard states its own cuts by the keys of [selection], whatever final state reads it.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ...readers.shards import Shard, is_skim
from .defaults import Cuts

#: By cut: the range of its variable in which no event is missing. Whole, for a cut left out.
Ranges = Mapping[str, tuple[float, float]]

#: A skim has dropped objects beyond these, even from the events that it kept.
_STORED_OBJECTS = ("jet_pt", "photon_pt", "jet_eta", "b_tag_bit")
#: A skim depends on these both ways: they decide which jets lead and how many leptons there are.
_SKIM_DEFINITIONS = ("jet_eta", "lepton_eta", "lepton_pt", "b_tag_bit")


def _different(name: str, cut: Any, made: Any) -> Iterator[str]:
    if cut != made:
        yield f"{name} = {cut}, but it was made for {made}"


def _too_low(name: str, cut: float, bound: float) -> Iterator[str]:
    if cut < bound:
        yield f"{name} goes down to {cut:g}, but it covers only {bound:g} and above"


def _too_high(name: str, cut: float, bound: float) -> Iterator[str]:
    if cut > bound:
        yield f"{name} goes up to {cut:g}, but it covers only {bound:g} and below"


def _past_reach(reach: Mapping[str, float], cuts: Cuts, shift: float) -> Iterator[str]:
    for name, bound in reach.items():
        match name:
            case "jet_pt":
                yield from _too_low(name, cuts.jet_pt, bound * (1 + shift))
            case "b_jet_pt":
                yield from _too_low(name, max(cuts.b_jet_pt, cuts.jet_pt), bound)
            case "photon_pt" | "lepton_pt" | "met" | "second_lepton_pt":
                yield from _too_low(name, getattr(cuts, name), bound)
            case "leading_lepton_pt":
                yield from _too_low(name, max(cuts.leading_lepton_pt, cuts.second_lepton_pt), bound)
            case "jet_eta" | "lepton_eta" | "m_ll" | "dr_ll" | "dr_bb":
                yield from _too_high(name, getattr(cuts, name), bound)
            case "m_bb_low":
                yield from _too_low("m_bb", cuts.m_bb[0], bound)
            case "m_bb_high":
                yield from _too_high("m_bb", cuts.m_bb[1], bound)
            case "b_tag_bit":
                yield from _different(name, cuts.b_tag_bit, bound)
            case _:
                yield f"it was made with a cut on {name}, which this release does not know"


def _past_skim(coverage: Mapping[str, Any], cuts: Cuts, shift: float) -> Iterator[str]:
    yield from _different("b_jets", cuts.b_jets, "leading")
    for name in _SKIM_DEFINITIONS:
        yield from _different(name, getattr(cuts, name), coverage[name])
    reach = {name: coverage[name] for name in ("jet_pt", "photon_pt")}
    yield from _past_reach(reach | {"b_jet_pt": coverage["b_jet_pt"] * (1 + shift)}, cuts, shift)
    leading = max(cuts.leading_lepton_pt, cuts.second_lepton_pt)
    yield from _too_low("leading_lepton_pt", leading, coverage["leading_lepton_pt"])
    yield from _too_low("second_lepton_pt", cuts.second_lepton_pt, coverage["second_lepton_pt"])
    for name in ("dr_ll", "dr_bb", "m_ll"):
        yield from _too_high(name, getattr(cuts, name), coverage[name])
    yield from _too_low("m_bb", cuts.m_bb[0], coverage["m_bb"][0] * (1 + shift))
    yield from _too_high("m_bb", cuts.m_bb[1], coverage["m_bb"][1] * (1 - shift))


def gaps(shard: Shard, cuts: Cuts, shift: float, *, in_skim: bool) -> list[str]:
    """One sentence for each cut that the shard cannot answer, with jets scaled by up to `shift`.

    `in_skim` is `is_skim` of its dataset.
    """
    if shard.coverage is None:
        return list(_past_reach(shard.reach, cuts, shift))
    if in_skim:
        return list(_past_skim(shard.coverage, cuts, shift))
    return list(_past_reach({name: shard.coverage[name] for name in _STORED_OBJECTS}, cuts, shift))


def whole_ranges(shards: Collection[Shard], cuts: Cuts) -> Iterator[Ranges]:
    """Limits on the N−1 histograms of a dataset of these shards. All of them hold together."""
    skim = is_skim(shards)
    for shard in shards:
        made: Mapping[str, Any] = shard.coverage if skim and shard.coverage else shard.reach
        if made.get("b_jet_pt", 0) > cuts.jet_pt:
            yield {"two_b_jets": (made["b_jet_pt"], math.inf)}
        yield {name: (-math.inf, made[name]) for name in ("m_ll", "dr_ll", "dr_bb") if name in made}
        # This histogram lets go of the leading lepton's threshold too.
        if leptons := max(made.get("leading_lepton_pt", 0), made.get("second_lepton_pt", 0)):
            yield {"two_leptons": (leptons, math.inf)}
        if skim:
            yield {"m_bb": tuple(made["m_bb"])}
        else:
            yield {
                "m_bb": (made.get("m_bb_low", -math.inf), made.get("m_bb_high", math.inf)),
                "met": (made.get("met", -math.inf), math.inf),
            }
