"""Our workspace as a datacard for Combine, with its shapes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import hist
import numpy as np
import uproot

from ....stats.arrays import Floats
from ....stats.engine.asymptotics import Cls
from ....stats.engine.combination import ASIMOV_MEASUREMENT, BLIND_MEASUREMENT
from ....stats.engine.datacard.document import POI
from ....stats.engine.datacard.reading import read_card
from ....stats.engine.documents import Spec
from ....stats.engine.measurement import load
from ....stats.errors import StatsError
from .names import plain_names, renaming_notes

_HISTOGRAMS = "shapes.root"
#: Our free factors have no upper bound, but a rateParam with a lower one needs it.
_FREE_RANGE = "[0,100]"
#: Combine refuses a variation that removes a whole process, so this much of it is left.
_LEAST_FRACTION = 1e-3
_NOT_DATA = {
    ASIMOV_MEASUREMENT: "the observations are the expected background, not data.",
    BLIND_MEASUREMENT: "control regions hold data, and the other bins what their fit expects.",
}
_RULE = "-" * 80


class _Column:
    """One sample in one channel."""

    def __init__(self, channel: str, sample: Spec, poi: str) -> None:
        self.channel, self.name, self.events = (
            channel,
            sample["name"],
            np.array(sample["data"], float),
        )
        self.variances, self.free, self.is_signal = np.zeros_like(self.events), list[str](), False
        #: What each nuisance multiplies the events by at −1 and +1: all of them, and each bin's.
        self.norms: dict[str, Floats] = {}
        self.shapes: dict[str, Floats] = {}
        for modifier in sample["modifiers"]:
            name, data = modifier["name"], modifier["data"]
            match modifier["type"]:
                case "normfactor" if name == poi:
                    self.is_signal = True
                case "normfactor":
                    self.free.append(name)
                case "normsys":
                    self.norms[name] = np.array([[data["lo"]], [data["hi"]]])
                case "histosys":
                    sides = np.array([data["lo_data"], data["hi_data"]], float)
                    ones, filled = np.ones_like(sides), self.events != 0
                    self.shapes[name] = np.divide(sides, self.events, out=ones, where=filled)
                case "staterror" | "shapesys":
                    self.variances += np.square(data)
                case other:
                    raise AssertionError(other)

    def varied(self, name: str) -> Iterator[Floats]:
        """Yield the events at −1 and +1 of a nuisance."""
        for side in self.events * self.norms.get(name, 1) * self.shapes.get(name, 1):
            yield side if side.sum() > 0 else _LEAST_FRACTION * self.events


def _without_negative_bins(columns: Sequence[_Column]) -> list[_Column]:
    """Combine counts a negative bin as zero, so the other processes give up as many events."""
    for own in [c for c in columns if c.is_signal], [c for c in columns if not c.is_signal]:
        total = np.maximum(sum(each.events for each in own), 0)
        positive = np.maximum(sum(np.maximum(each.events, 0) for each in own), 1e-300)
        for each in own:
            each.events = np.maximum(each.events, 0) * total / positive
        # Combine has no empty process, so another takes on the MC error of one.
        for each in (each for each in own if not each.events.any()):
            max(own, key=lambda other: other.events.sum()).variances += each.variances
    return [each for each in columns if each.events.any()]


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _histogram(events: Floats, variances: Floats | float = 0.0) -> hist.Hist:
    made = hist.Hist.new.Reg(len(events), 0, len(events)).Weight()
    made[...] = np.column_stack(np.broadcast_arrays(events, variances))
    return made


class _Writer:
    """Gives the lines and the histograms of the card for one of our workspaces."""

    def __init__(self, workspace: Spec) -> None:
        (measurement,) = workspace["measurements"]
        self._measurement, poi = measurement["name"], measurement["config"]["poi"]
        self._columns = [
            column
            for channel in workspace["channels"]
            for column in _without_negative_bins(
                [_Column(channel["name"], sample, poi) for sample in channel["samples"]]
            )
        ]
        self._channels = plain_names(each.channel for each in self._columns)
        self._observed = {
            each["name"]: np.array(each["data"], float) for each in workspace["observations"]
        }
        self._processes = plain_names((each.name for each in self._columns), {"data_obs"})
        names = (name for each in self._columns for name in (*each.norms, *each.shapes, *each.free))
        self.parameters = plain_names(names, {POI, "MH", "nuisance"})
        self._shaping = {name for each in self._columns for name in each.shapes}

    def histograms(self) -> Iterator[tuple[str, hist.Hist]]:
        for name, channel in self._channels.items():
            yield f"{channel}/data_obs/nominal", _histogram(*[self._observed[name]] * 2)
        for each in self._columns:
            folder = f"{self._channels[each.channel]}/{self._processes[each.name]}"
            yield f"{folder}/nominal", _histogram(each.events, each.variances)
            for name in each.shapes:
                for side, events in zip(("Down", "Up"), each.varied(name), strict=True):
                    yield f"{folder}/{self.parameters[name]}{side}", _histogram(events)

    def _nuisance_rows(self) -> Iterator[list[str]]:
        def entry(column: _Column, name: str) -> str:
            if name in column.shapes:
                return "1"
            return "/".join(f"{side:.6g}" for (side,) in column.norms.get(name, ())) or "-"

        for name, plain in self.parameters.items():
            if set(entries := [entry(each, name) for each in self._columns]) != {"-"}:
                kind = "shape?" if name in self._shaping else "lnN"
                yield [plain, "shape" if set(entries) <= {"1", "-"} else kind, *entries]

    def lines(self) -> Iterator[str]:
        columns, channels = self._columns, self._channels
        numbers: dict[str, int] = defaultdict(lambda: len(numbers) + 1)
        nuisances = list(self._nuisance_rows())
        table = _aligned(
            [
                ["bin", "", *(channels[each.channel] for each in columns)],
                ["process", "", *(self._processes[each.name] for each in columns)],
                [
                    "process",
                    "",
                    *(str(0 if each.is_signal else numbers[each.name]) for each in columns),
                ],
                ["rate", "", *(f"{each.events.sum():.6g}" for each in columns)],
                *nuisances,
            ]
        )
        if remark := _NOT_DATA.get(self._measurement):
            yield f"# {self._measurement}: {remark}"
        yield f"imax {len(channels)}\njmax {len(self._processes) - 1}\nkmax {len(nuisances)}"
        yield _RULE
        yield f"shapes * * {_HISTOGRAMS} $CHANNEL/$PROCESS/nominal $CHANNEL/$PROCESS/$SYSTEMATIC"
        yield _RULE
        totals = [f"{self._observed[name].sum():.10g}" for name in channels]
        yield from _aligned([["bin", *channels.values()], ["observation", *totals]])
        yield from [_RULE, *table[:4], _RULE, *table[4:]]
        for each in columns:
            place = f"{channels[each.channel]} {self._processes[each.name]}"
            yield from (
                f"{self.parameters[name]} rateParam {place} 1 {_FREE_RANGE}" for name in each.free
            )
        yield "* autoMCStats 0 1"


def _limits(spec: Spec, cl: float) -> dict[str, float]:
    measurement = load(spec)
    test = Cls(measurement.likelihood, measurement.data)
    observed = None if measurement.asimov_channels else test.observed_limit(cl)
    return {"expected": test.expected_limit(cl)} | ({"observed": observed} if observed else {})


def _comparison(path: Path, workspace: Spec, cl: float) -> str:
    """A sentence on how far the limits of the card at `path` are from the workspace's."""
    try:
        ours, theirs = _limits(workspace, cl), _limits(read_card(path), cl)
    except StatsError as error:
        return f"The datacard gives no limit: {str(error).replace(str(path), path.name)}."
    pairs = "; ".join(
        f"{kind} {mu:.4g} where ours is {ours[kind]:.4g} ({mu / ours[kind] - 1:+.2%})"
        for kind, mu in theirs.items()
        if kind in ours
    )
    return f"Combine's model only approximates ours. The datacard's asymptotic limit: {pairs}."


def write_datacard(folder: Path, workspace: Spec, cl: float) -> list[str]:
    """Write the card and its shapes. The notes say how far its limit is from the workspace's."""
    writer, path = _Writer(workspace), folder / "card.txt"
    path.write_text("\n".join(writer.lines()) + "\n")
    with uproot.recreate(folder / _HISTOGRAMS) as file:
        file.update(dict(writer.histograms()))
    comparison = _comparison(path, workspace, cl)
    path.write_text(f"# {comparison}\n{path.read_text()}", encoding="utf-8")
    return [comparison, *renaming_notes(writer.parameters, "the datacard")]
