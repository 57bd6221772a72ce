"""Turns a campaign's correctionlib corrections into `Weight` and `Shift` items."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping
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
from .campaigns import Campaign, Correction, Lookup, Payload

NOMINAL, UP, DOWN = range(3)
_SIGNS = (0, 1, -1)
_MOMENTUM = ("pt", "eta", "phi", "mass")
_PREFIXES = {"event": "", "electrons": "Electron_", "muons": "Muon_"}
#: The leaf that each of these variables is worked out from.
_DERIVED = {"abseta": "eta", "sc_eta": "deltaEtaSC"}

Floats = NDArray[np.float64]


@lru_cache(maxsize=256)
def _opened(compressed: Shipped[bytes]) -> Any:
    from correctionlib import CorrectionSet

    (correction,) = CorrectionSet.from_string(zlib.decompress(compressed.open()).decode()).values()
    return correction


def _variable(source: ak.Array, name: str) -> NDArray[Any]:
    """Of events, or of a flat array of objects, whose momenta a shift may have moved."""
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
class _Applied:
    correction: Correction
    payloads: Mapping[str, Payload]

    def _look_up(self, lookup: Lookup, source: ak.Array, side: int) -> Floats:
        if not len(source):
            return np.empty(0)
        payload, arguments, spans = self.payloads[lookup.key], list[Any](), []
        for given, kind in zip(lookup.inputs, payload.types, strict=True):
            if kind == "string":
                arguments.append(given[side] if isinstance(given, tuple) else given)
                continue
            if isinstance(given, str):
                values = _variable(source, given).clip(*lookup.clamp.get(given, (-np.inf, np.inf)))
                spans.append(f"{given} from {values.min():g} to {values.max():g}")
            else:
                values = np.full(len(source), given)
            arguments.append(values.astype(np.int64) if kind == "int" else values)
        try:
            found = _opened(payload.compressed).evaluate(*arguments)
        except (RuntimeError, IndexError, ValueError) as error:
            raise DefinitionError(
                f"{lookup.name} has no value for some inputs ({error}). They have "
                f"{', '.join(spans)}; clamp or within keeps a variable in range"
            ) from error
        return np.broadcast_to(np.asarray(found, np.float64), len(source))

    def _corrected(self, events: ak.Array) -> tuple[ak.Array, NDArray[np.int64], NDArray[np.int64]]:
        """What is corrected, as a flat array; its rows among all; and the event of each."""
        of = self.correction.of
        if of == "event":
            flat, owner = events, np.arange(len(events))
        else:
            objects = events.leptons if of in _PREFIXES else events.jets
            flat = ak.flatten(objects)
            owner = np.repeat(np.arange(len(events)), ak.to_numpy(ak.num(objects)))
        rows = np.arange(len(flat))
        if of in ("electrons", "muons"):
            rows = rows[ak.to_numpy(flat.flavour) == (11 if of == "electrons" else 13)]
        for name, (low, high) in self.correction.within.items():
            if len(rows):
                values = _variable(flat[rows], name)
                rows = rows[(low <= values) & (values < high)]
        return flat[rows], rows, owner[rows]

    def _with_untagged(self, jets: ak.Array, factors: Floats) -> Floats:
        """More tags mean fewer jets without one: each of those gets (1 − SF ε) / (1 − ε)."""
        missed, given = ~ak.to_numpy(jets.tagged), self.correction.efficiency
        rate: Any = (
            self._look_up(given, jets[missed], NOMINAL) if isinstance(given, Lookup) else given
        )
        if not np.all((rate >= 0) & (rate < 1)):
            raise DefinitionError("its efficiency must be at least 0 and below 1")
        factors[missed] = np.maximum(1 - factors[missed] * rate, 0) / (1 - rate)
        return factors

    def weight(self, side: int, events: ak.Array) -> Floats:
        corrected, _, owner = self._corrected(events)
        factors = self._look_up(self.correction, corrected, side)
        factors = factors * (1 + _SIGNS[side] * self.correction.uncertainty)
        if (factors < 0).any():
            raise DefinitionError(f"{self.correction.name} gives the factor {factors.min():g}")
        if self.correction.of == "b_tags":
            factors = self._with_untagged(corrected, factors)
        product = np.ones(len(events))
        np.multiply.at(product, owner, factors)
        return product

    def moved(self, side: int, events: ak.Array) -> dict[str, ak.Array]:
        jets, rows, _ = self._corrected(events)
        counts, sizes = ak.num(events.jets), self._look_up(self.correction, jets, side)
        if (np.abs(sizes) >= 1).any():
            raise DefinitionError(
                f"{self.correction.name} gives {np.abs(sizes).max():g}, where a relative "
                "uncertainty below 1 is needed"
            )
        scale = np.ones(ak.sum(counts))
        scale[rows] += _SIGNS[side] * sizes
        return {"jets": events.jets * ak.unflatten(scale, counts)}


def nuisances(campaign: Campaign) -> Iterator[Nuisance]:
    for name, correction in campaign.rules.corrections.items():
        applied, moves = _Applied(correction, campaign.payloads), correction.of == "jet_energy"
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
    """The built-in nuisances that stand in for corrections which this campaign has."""
    stand_ins = {"jet_energy": "jes", "b_tags": "btag"}
    return {stand_ins[c.of] for c in campaign.rules.corrections.values() if c.of in stand_ins}


def branches_read(campaign: Campaign) -> Iterator[tuple[str, str]]:
    """Each with the name of its correction."""
    for name, correction in campaign.rules.corrections.items():
        variables = list(correction.within)
        for lookup in correction.lookups:
            pairs = zip(lookup.inputs, campaign.payloads[lookup.key].types, strict=True)
            variables += [
                given for given, kind in pairs if isinstance(given, str) and kind != "string"
            ]
        prefix = _PREFIXES.get(correction.of, "Jet_")
        for variable in variables:
            leaf = _DERIVED.get(variable, variable) if prefix else variable
            yield prefix + leaf.removeprefix(prefix), name
