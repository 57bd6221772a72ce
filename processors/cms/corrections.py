"""Turns a campaign's correctionlib corrections into `Weight` and `Shift` items."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from ...common.errors import DefinitionError
from ...common.shipping import Shipped
from ..definition.items import Nuisance, Shift, Weight
from ..definition.tools import branch
from . import type1
from .campaigns import Campaign, Correction, Lookup, Payload

NOMINAL, UP, DOWN = range(3)
_SIGNS = (0, 1, -1)
_MOMENTUM = ("pt", "eta", "phi", "mass")
_PREFIXES = {"event": "", "electrons": "Electron_", "muons": "Muon_"}
#: The leaf that each of these variables is worked out from.
_DERIVED = {"abseta": "eta", "sc_eta": "deltaEtaSC"}
_FLAVOURS = {"electrons": 11, "muons": 13}
#: CMS's maps end here, and NanoAOD's rounding can put φ beyond π.
_ON_THE_MAP = {"eta": (-5.19, 5.19), "phi": (-3.1415, 3.1415)}
#: No uncertainty lifts a jet from below this part of the threshold into the acceptance.
_SHIFTABLE = 0.75
#: In the tail of the pile-up, a factor's variation is several times the factor.
_VARIED_ABOVE_NOMINAL = 10
_OUT_OF_RANGE = (RuntimeError, IndexError, ValueError)

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]


@lru_cache(maxsize=256)
def _opened(compressed: Shipped[bytes]) -> Any:
    from correctionlib import CorrectionSet

    (correction,) = CorrectionSet.from_string(zlib.decompress(compressed.open()).decode()).values()
    return correction


def _variable(source: ak.Array, name: str) -> NDArray[Any]:
    """Read a variable of events, or of a flat array of objects that a shift may have moved."""
    if "collection" not in source.fields:
        values = branch(source, name)
        if values.ndim != 1:
            raise DefinitionError(f"{name} does not hold one value for each event")
    elif name == "abseta":
        values = abs(source.eta)
    elif name == "sc_eta":
        values = source.eta + branch(source, _DERIVED[name])
    else:
        values = source[name] if name in _MOMENTUM else branch(source, name)
    return np.asarray(ak.to_numpy(values), np.float64)


@dataclass(frozen=True)
class Applied:
    """A correction with the contents of its files, as functions of the events."""

    correction: Correction
    payloads: Mapping[str, Payload]
    #: Leptons up to this pT fail the selection, and only its N−1 histogram shows them.
    unused_lepton_pt: float = 0.0
    #: Jets outside this pT and |η| stay unaccepted under any shift, and the MET ignores them.
    used_jets: tuple[float, float] = (0.0, np.inf)

    def _look_up(self, lookup: Lookup, source: ak.Array, side: int) -> Floats:
        """Return NaN where an input is NaN, and 1 for an unused lepton that is out of range."""
        if not len(source):
            return np.empty(0)
        payload, arguments, spans = self.payloads[lookup.key], list[Any](), []
        clamp = (_ON_THE_MAP if self.correction.of == "jet_veto" else {}) | lookup.clamp
        is_known = np.ones(len(source), bool)
        for given, kind in zip(lookup.inputs, payload.types, strict=True):
            if kind == "string":
                arguments.append(given[side] if isinstance(given, tuple) else given)
                continue
            if isinstance(given, str):
                values = _variable(source, given)
                is_known &= np.isfinite(values)
                values = np.nan_to_num(values).clip(*clamp.get(given, (-np.inf, np.inf)))
                spans.append((given, values))
            else:
                values = np.full(len(source), given)
            arguments.append(values.astype(np.int64) if kind == "int" else values)

        def evaluated(rows: Any) -> Any:
            own = (each if isinstance(each, str) else each[rows] for each in arguments)
            return _opened(payload.compressed).evaluate(*own)

        is_used = is_known.copy()
        if self.correction.of in _FLAVOURS:
            is_used &= ak.to_numpy(source.pt) > self.unused_lepton_pt
        found = np.where(is_known, 1.0, np.nan)
        try:
            found[is_used] = evaluated(is_used) if is_used.any() else 1
        except _OUT_OF_RANGE as error:
            have = (f"{n} from {v[is_used].min():g} to {v[is_used].max():g}" for n, v in spans)
            raise DefinitionError(
                f"{lookup.name} has no value for some inputs ({error}). They have "
                f"{', '.join(have)}; clamp or within keeps a variable in range"
            ) from error
        if len(others := np.flatnonzero(is_known & ~is_used)):
            try:
                found[others] = evaluated(others)
            except _OUT_OF_RANGE:
                for row in others:
                    with suppress(*_OUT_OF_RANGE):
                        found[[row]] = evaluated([row])
        self._require_moderate(lookup, found, side, spans)
        return found

    def _require_moderate(
        self, lookup: Lookup, found: Floats, side: int, inputs: list[tuple[str, Floats]]
    ) -> None:
        most = self.correction.max_factor * (1 if side == NOMINAL else _VARIED_ABOVE_NOMINAL)
        if self.correction.of not in ("jet_energy", "jet_veto") and (found > most).any():
            row = np.nanargmax(found)
            place = ", ".join(f"{name} = {values[row]:g}" for name, values in inputs)
            raise DefinitionError(
                f"{lookup.name} gives the factor {found[row]:g} at {place}, so one event would "
                "outweigh many. Keep that variable where the factors are moderate, with clamp. If "
                "the factor is meant, raise the correction's max_factor"
            )

    def _within(self, flat: ak.Array, rows: Indices) -> Indices:
        for name, (low, high) in self.correction.within.items():
            if len(rows):
                values = _variable(flat[rows], name)
                rows = rows[(low <= values) & (values < high)]
        return rows

    def _corrected(self, events: ak.Array) -> tuple[ak.Array, Indices, Indices]:
        """What is corrected, as a flat array; its rows among all; and the event of each."""
        of = self.correction.of
        if of == "event":
            flat, owner = events, np.arange(len(events))
        else:
            objects = events.leptons if of in _FLAVOURS else events.jets
            flat = ak.flatten(objects)
            owner = np.repeat(np.arange(len(events)), ak.to_numpy(ak.num(objects)))
        rows = np.arange(len(flat))
        if of in _FLAVOURS:
            rows = rows[ak.to_numpy(flat.flavour) == _FLAVOURS[of]]
        elif of == "jet_energy":
            min_pt, max_eta = self.used_jets
            rows = rows[ak.to_numpy((flat.pt > min_pt) & (abs(flat.eta) < max_eta))]
        rows = self._within(flat, rows)
        return flat[rows], rows, owner[rows]

    def _efficiency(self, jets: ak.Array) -> Any:
        given = self.correction.efficiency
        if isinstance(given, Lookup):
            return self._look_up(given, jets, NOMINAL)
        if isinstance(given, tuple) and len(jets):
            flavour = _variable(jets, "hadronFlavour")
            return np.select([flavour == 5, flavour == 4], [given[2], given[1]], given[0])
        return given if len(jets) else 0.0

    def _with_untagged(self, jets: ak.Array, factors: Floats) -> Floats:
        """More tags mean fewer jets without one: each of those gets (1 − SF ε) / (1 − ε)."""
        missed = ~ak.to_numpy(jets.tagged)
        rate = self._efficiency(jets[missed])
        if np.any((rate < 0) | (rate >= 1)):
            raise DefinitionError("its efficiency must be at least 0 and below 1")
        factors[missed] = np.maximum(1 - factors[missed] * rate, 0) / (1 - rate)
        return factors

    def weight(self, side: int, events: ak.Array) -> Floats:
        corrected, _, owner = self._corrected(events)
        factors = self._look_up(self.correction, corrected, side)
        factors = factors * (1 + _SIGNS[side] * self.correction.uncertainty)
        if (factors < 0).any():
            raise DefinitionError(f"{self.correction.name} gives the factor {np.nanmin(factors):g}")
        if self.correction.of == "b_tags":
            factors = self._with_untagged(corrected, factors)
        product = np.ones(len(events))
        np.multiply.at(product, owner, factors)
        return product

    def moved(self, side: int, events: ak.Array) -> dict[str, ak.Array]:
        jets, rows, _ = self._corrected(events)
        counts = ak.num(events.jets)
        sizes = np.nan_to_num(self._look_up(self.correction, jets, side))
        if (np.abs(sizes) >= 1).any():
            raise DefinitionError(
                f"{self.correction.name} gives {sizes[np.abs(sizes).argmax()]:g}, where a relative "
                "uncertainty below 1 is needed"
            )
        scale = np.ones(ak.sum(counts))
        scale[rows] += _SIGNS[side] * sizes
        return {"jets": events.jets * ak.unflatten(scale, counts)}

    def vetoed(self, jets: ak.Array) -> Indices:
        """Return the rows of these jets, a flat array, at which the map is not zero."""
        rows = self._within(jets, np.arange(len(jets)))
        return rows[np.abs(self._look_up(self.correction, jets[rows], NOMINAL)) > 0]


def nuisances(
    campaign: Campaign, acceptance: Mapping[str, tuple[float, float]], unused_pt: float
) -> Iterator[Nuisance]:
    """Yield an item for each correction of the events, or of a collection that `acceptance` has."""
    min_pt, max_eta = acceptance.get("jets", (0.0, 0.0))
    jets = min(type1.MIN_PT, _SHIFTABLE * min_pt), max(type1.MAX_ETA, max_eta)
    for name, correction in campaign.rules.corrections.items():
        collection = "leptons" if correction.of in _FLAVOURS else "jets"
        if name in campaign.vetoes or (correction.of != "event" and collection not in acceptance):
            continue
        applied = Applied(correction, campaign.payloads, unused_pt, jets)
        moves = correction.of == "jet_energy"
        function = applied.moved if moves else applied.weight
        is_uncertain = moves or correction.is_varied or correction.uncertainty
        sides: dict[str, Any] = {"up": partial(function, UP), "down": partial(function, DOWN)}
        try:
            item = (
                Shift(name, **sides)
                if moves
                else Weight(name, partial(function, NOMINAL), **(sides if is_uncertain else {}))
            )
        except DefinitionError as error:
            cause = str(error).rpartition(": ")[2]
            raise DefinitionError(
                f"campaigns.{campaign.name}.corrections.{name}: {cause}"
            ) from None
        object.__setattr__(item, "origin", (correction.file, 0))
        yield item


def replaced(campaign: Campaign) -> set[str]:
    """Return the built-in nuisances that stand in for corrections which this campaign has."""
    given = campaign.rules.corrections.values()
    is_measured = {
        "jes": any(each.of == "jet_energy" for each in given),
        "btag": any(each.covers(5) for each in given),
        "mistag": any(each.covers(0) for each in given),
    }
    return {name for name in is_measured if is_measured[name]}


def branches_read(campaign: Campaign) -> Iterator[tuple[str, str]]:
    """Each with the name of its correction."""
    for name, correction in campaign.rules.corrections.items():
        variables = list(correction.within)
        variables += ["hadronFlavour"] * isinstance(correction.efficiency, tuple)
        for lookup in correction.lookups:
            pairs = zip(lookup.inputs, campaign.payloads[lookup.key].types, strict=True)
            variables += [
                given for given, kind in pairs if isinstance(given, str) and kind != "string"
            ]
        prefix = _PREFIXES.get(correction.of, "Jet_")
        for variable in variables:
            leaf = _DERIVED.get(variable, variable) if prefix else variable
            yield prefix + leaf.removeprefix(prefix), name
