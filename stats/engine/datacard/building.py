"""Arranges a datacard's document into a likelihood, and gives its bins their MC errors."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Floats, Mask
from ...errors import StatsError
from ..arrow import Layout
from ..likelihood import Likelihood, bin_names
from ..workspace.cells import require_tractable
from .document import POI, Card, Channel, Parameter, Process, poisson_factor, unit_gaussian
from .formula import Formulae, product
from .rates import CardRates, McErrors, Morphs

#: What Combine leaves of a background's bin that would be negative.
_TRACE = 1e-9
#: Combine's names of the parameters of `autoMCStats` start so.
MC_PREFIX = "prop_bin"


@dataclass(frozen=True)
class _Block:
    channel: Channel
    process: Process
    bins: slice
    cells: slice

    @property
    def keeps_total(self) -> bool:
        """Without `autoMCStats`, Combine makes a histogram a density, and normalises that."""
        return self.process["errors"] is not None and not self.channel["mc_stats"]

    @property
    def floor(self) -> float:
        if self.process["errors"] is None:
            return -math.inf
        trace = _TRACE * (sum(self.process["nominal"]) if self.keeps_total else 1)
        return 0 if self.process["is_signal"] else trace


def _morphs(blocks: Sequence[_Block], places: Mapping[str, int]) -> Morphs:
    corners: dict[tuple[int, float], int] = {}
    rows = [np.zeros((4, 0))]
    for block in blocks:
        morphs, nominal = block.process["morphs"], np.array(block.process["nominal"])
        # Combine rounds all corners of a process over the range of its weakest shape.
        region = min([1, *(morph["strength"] for morph in morphs.values())])
        for name, morph in morphs.items():
            up, down, strength = morph["up"] - nominal, morph["down"] - nominal, morph["strength"]
            corner = corners.setdefault((places[name], region / strength), len(corners))
            cells = np.arange(block.cells.start, block.cells.stop)
            parts = strength * (up - down) / 2, strength * (up + down) / 2
            moves = np.abs(up) + np.abs(down) > 1e-14 * np.abs(nominal)
            rows.append(np.array([cells, np.full(len(cells), corner), *parts])[:, moves])
    cell, corner_of_shift, odd, even = np.ascontiguousarray(np.hstack(rows))
    parameter, width = np.array(list(corners), float).reshape(-1, 2).T
    cell, corner_of_shift, parameter = (
        x.astype(np.intp) for x in (cell, corner_of_shift, parameter)
    )
    return Morphs(cell, corner_of_shift, odd, even, parameter, width)


def _without_mc_errors(card: Card, blocks: Sequence[_Block]) -> CardRates:
    places = {name: place for place, name in enumerate(card["parameters"])}
    sizes, bins = [len(block.process["nominal"]) for block in blocks], blocks[-1].bins.stop
    require_tractable(max(bins, len(blocks)), len(places), bins, len(places))
    down, up = np.zeros((2, len(blocks), len(places)))
    for row, block in enumerate(blocks):
        for name, kappas in block.process["kappas"].items():
            down[row, places[name]], up[row, places[name]] = map(math.log, kappas)
    errors = [block.process["errors"] or [0.0] for block in blocks]
    none = np.full(sum(sizes), -1)
    return CardRates(
        layout=Layout(len(places), np.arange(len(places)), np.full((0, bins), -1)),
        bin_of_cell=np.concatenate([np.arange(each.bins.start, each.bins.stop) for each in blocks]),
        block_of_cell=np.repeat(np.arange(len(blocks)), sizes),
        nominal=np.concatenate([block.process["nominal"] for block in blocks]),
        floor=np.repeat([float(block.floor) for block in blocks], sizes),
        keeps_total=np.array([block.keeps_total for block in blocks]),
        morphs=_morphs(blocks, places),
        log_odd=(up - down) / 2,
        log_even=(up + down) / 2,
        formulae=Formulae([product(block.process["factors"]) for block in blocks], places),
        mc=McErrors(np.concatenate(errors), none, none, none >= 0, np.full(bins, -1)),
        samples={(each.channel["name"], each.process["name"]): each.cells for each in blocks},
    )


def _effective_events(events: float, error: float) -> int:
    return math.floor(0.5 + min(abs(events) / error, 1e100) ** 2)


def _with_mc_errors(
    rates: CardRates, blocks: Sequence[_Block], coefficients: Floats, known: dict[str, Parameter]
) -> CardRates:
    """Add Combine's choice of MC parameters for each bin to the model and to those `known`."""
    own, slot, of_sum = (each.copy() for each in (rates.mc.own, rates.mc.slot, rates.mc.of_sum))
    multiplies, events, errors = own >= 0, np.maximum(rates.nominal, _TRACE), rates.mc.error

    def add(name: str, parameter: Parameter) -> int:
        if known.setdefault(name, parameter) is not parameter:
            raise StatsError(f"autoMCStats needs the name {name!r}, which another parameter has")
        return len(known) - 1

    by_channel: dict[str, list[_Block]] = {}
    for block in blocks:
        by_channel.setdefault(block.channel["name"], []).append(block)
    for channel, members in by_channel.items():
        if not (settings := members[0].channel["mc_stats"]) or settings["threshold"] < 0:
            continue
        firsts, threshold = np.array([each.cells.start for each in members]), settings["threshold"]
        counted = [settings["include_signal"] or not each.process["is_signal"] for each in members]
        weights, bins = coefficients[rates.block_of_cell[firsts]] * counted, members[0].bins
        for index in range(bins.stop - bins.start):
            cells, name = firsts + index, f"{MC_PREFIX}{channel}_bin{index}"
            if not (error := math.hypot(*(weights * errors[cells]))):
                continue
            if _effective_events(weights @ events[cells], error) > threshold:
                of_sum[bins.start + index] = add(name, unit_gaussian(7))
                continue
            uncertain = (pair for pair in zip(members, cells, strict=True) if errors[pair[1]])
            for position, (block, cell) in enumerate(uncertain):
                count = _effective_events(events[cell], errors[cell])
                multiplies[cell] = events[cell] >= 0.999 * errors[cell] and count <= threshold
                parameter = poisson_factor(count) if multiplies[cell] else unit_gaussian(7)
                own[cell], slot[cell] = add(f"{name}_{block.process['name']}", parameter), position

    slots, shared = max(slot.max() + 1, int(of_sum.max() >= 0)), rates.layout.shared
    require_tractable(len(of_sum) * (1 + slots), len(shared) + slots, len(of_sum), len(known))
    local = np.full((slots, len(of_sum)), -1)
    local[:1] = of_sum
    local[slot[own >= 0], rates.bin_of_cell[own >= 0]] = own[own >= 0]
    mc = McErrors(errors, own, slot, multiplies, of_sum)
    return replace(rates, layout=Layout(len(known), shared, local), mc=mc)


def empty_bins(channel: Channel) -> Mask:
    """Return the bins in which no process has events, whatever its shapes and MC errors do."""
    rows = []
    for process in channel["processes"]:
        rows.append(process["nominal"])
        rows += [
            side for morph in process["morphs"].values() for side in (morph["up"], morph["down"])
        ]
        if channel["mc_stats"] and process["errors"]:
            rows.append(process["errors"])
    return np.max(rows, axis=0) <= 0


def likelihood_of_card(card: Card, poi: str = POI) -> Likelihood:
    """Return the card's likelihood, in which the signal strength is called `poi`."""
    sizes = {each["name"]: len(each["processes"][0]["nominal"]) for each in card["channels"]}
    bins, channels = bin_names(sizes)
    blocks, cells = [], slice(0, 0)
    for channel in card["channels"]:
        for process in channel["processes"]:
            cells = slice(cells.stop, cells.stop + len(process["nominal"]))
            blocks.append(_Block(channel, process, channels[channel["name"]], cells))
    rates, known = _without_mc_errors(card, blocks), dict(card["parameters"])
    coefficients = rates.expand(
        np.array([p["initial"] for p in known.values()], float)
    ).coefficients
    for block in (blocks[row] for row in np.flatnonzero(np.isnan(coefficients))):
        raise StatsError(
            f"the formula on {block.process['name']!r} in {block.channel['name']!r} has no finite "
            "value where the parameters start"
        )
    rates = _with_mc_errors(rates, blocks, coefficients, known)
    if poi != POI and poi in known:
        raise StatsError(f"{card['name']} has a parameter {poi!r} that is not its signal strength")

    kinds = np.array([parameter["constraint"] for parameter in known.values()])
    gaussian, poisson = kinds == "gaussian", np.flatnonzero(kinds == "poisson")
    rows = [(each["initial"], *each["bounds"], *each["numbers"]) for each in known.values()]
    initial, lower, upper, *numbers = np.array(rows, float).T.copy()
    below, above = np.where(gaussian, numbers, math.inf) ** -2
    auxiliary, events = initial * gaussian, numbers[0][poisson]
    auxiliary[poisson] = events > 0
    return Likelihood(
        names=tuple(poi if name == POI else name for name in known),
        poi=list(known).index(POI),
        initial=initial,
        lower=np.where(np.isnan(lower), -math.inf, lower),
        upper=np.where(np.isnan(upper), math.inf, upper),
        fixed=lower == upper,
        bounded_by_user=~np.isnan(upper),
        precision=(above + below) / 2,
        skew=(above - below) / 2 if (above != below).any() else None,
        poisson=poisson,
        poisson_scale=np.maximum(events, 1),
        auxiliary=auxiliary,
        rates=rates,
        bins=bins,
        channels=channels,
    )
