"""From a datacard's lines and histograms to its document, refusing by line what we cannot fit."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import ExitStack
from fnmatch import fnmatchcase
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import numpy as np

from ...errors import StatsError
from ..combination import ASIMOV_MEASUREMENT, BLIND_MEASUREMENT
from ..documents import Spec
from .document import (
    CARDS,
    POI,
    Card,
    Channel,
    McStats,
    Morph,
    Parameter,
    Process,
    free,
    poisson_factor,
    unit_gaussian,
)
from .formula import Formula, parse_formula
from .shapes import Shapes, mass_text
from .text import KINDS, NUMBER, CardTable, Column, Line, read_table, read_text

#: In standard deviations, Combine's ranges.
_REACH = {"lnN": 7, "shape?": 7, "shape": 4, "param": 4}
#: Combine drops a shape's change of the total if it is smaller than this both ways.
_SAME_TOTAL = 1e-3
#: On one process. The work of a fit grows with their square.
MAX_FACTORS = 50
_ENTRY = re.compile(rf"-+|{NUMBER.pattern}(/{NUMBER.pattern})?")
_HINTS = {
    "edit": "; make the change in the card, or hold a parameter with --fix",
    "extArg": "; for a free parameter, write: NAME rateParam BIN PROCESS START",
    "flatParam": "; a rateParam is free without it, so delete the line",
}


def _bounds(line: Line, words: list[str], initial: float) -> tuple[float, float]:
    if not (match := re.fullmatch(r"\[([^,]+),([^,]+)\]", "".join(words))):
        raise line.error(f"a range is written [LOW,HIGH], not {' '.join(words)[:40]!r}")
    lower, upper = map(line.number, match.groups())
    if not lower <= initial <= upper:
        raise line.error(f"the value {initial:g} is outside its range")
    return lower, upper


def _kappas(line: Line, entry: str) -> tuple[float, float]:
    """Return the factors at −1 and +1, of an entry such as 1.1 or 0.95/1.2."""
    down, slash, up = entry.partition("/")
    sides = [line.number(side) for side in ((down, up) if slash else (down,))]
    if min(sides) <= 0:
        raise line.error(f"the factor {entry} must be positive")
    return (sides[0], sides[1]) if slash else (1 / sides[0], sides[0])


def _add_kappas(process: Process, name: str, down: float, up: float) -> None:
    earlier = process["kappas"].get(name, (1, 1))
    process["kappas"][name] = earlier[0] * down, earlier[1] * up


class _Reader:
    def __init__(self, table: CardTable, shapes: Shapes, mass: float | None) -> None:
        self._table, self._shapes, self._mass = table, shapes, mass
        self._lines: dict[str, list[Line]] = {kind: [] for kind in KINDS}
        for line in table.below:
            if (kind := "".join(line.words[1:2])) not in KINDS:
                raise line.error(
                    f"{kind[:40] or line.words[0][:40]!r} is not supported here"
                    + _HINTS.get(kind, f"; the second word must be one of {', '.join(KINDS)}")
                )
            if re.search(r"[\[\]]", line.words[0]) and kind != "autoMCStats":
                raise line.error("brackets in a name, such as [nofloat], are not supported")
            self._lines[kind].append(line)
        self.parameters: dict[str, Parameter] = {POI: free(1, 0, None)}
        self.channels = {
            column.channel: Channel(name=column.channel, observed=None, processes=[], mc_stats=None)
            for column in table.columns
        }
        self._processes: dict[Column, Process] = {}
        #: The sums of the nominal histograms, from which the rates may differ a little.
        self._sums: dict[Column, float] = {}

    def read(self) -> None:
        lines, table = self._lines, self._table
        rows = [line for kind in (*_REACH, "lnU", "gmN") for line in lines[kind]]
        for line in lines["autoMCStats"]:
            self._mc_stats(line)
        # A background without events in its sideband has a rate of 0, and can still be there.
        estimated = {column for line in lines["gmN"] for column, _ in self._entries(line)}
        for column in table.columns:
            if column.rate or column in estimated:
                self._processes[column] = self._process(column)
                self.channels[column.channel]["processes"].append(self._processes[column])
        for channel in self.channels.values():
            self._observe(channel)
        readers = {"gmN": self._gamma, "param": self._param}
        for line in sorted(rows, key=lambda line: line.position):
            readers.get(line.words[1], self._nuisance)(line)
        table.require_count("kmax", len(rows), "nuisances")
        self._rate_parameters()

    def _declare(self, line: Line, parameter: Parameter) -> str:
        name = line.words[0]
        earlier = self.parameters.setdefault(name, parameter)
        if name == POI or {**earlier, "bounds": None} != {**parameter, "bounds": None}:
            raise line.error(f"{name!r} is already a parameter of another kind")
        return name

    def _entries(self, line: Line) -> Iterator[tuple[Column, str]]:
        """Yield the columns on which a row acts. Words after its last entry are a remark."""
        columns, words = self._table.columns, line.words[3 if line.words[1] == "gmN" else 2 :]
        rest = words[len(columns) :]
        is_too_long = all(map(_ENTRY.fullmatch, rest)) and "".join(rest).strip("-")
        if len(words) < len(columns) or is_too_long:
            raise line.error(f"it has {len(words)} entries for {len(columns)} columns")
        for column, entry in zip(columns, words, strict=False):
            if entry.strip("-") and ("/" in entry or line.number(entry)):
                yield column, entry

    def _process(self, column: Column) -> Process:
        line, where = self._table.lines["rate"], f"{column.process!r} in {column.channel!r}"
        nominal, errors = np.array([column.rate]), None
        if histogram := self._shapes.find(column.channel, column.process):
            nominal, errors = histogram.values, histogram.errors
            total = self._sums[column] = nominal.sum()
            if total <= 0:
                raise line.error(f"the histogram of {where} sums to {total:g}; give it a rate of 0")
            if column.rate != -1 and abs(total - column.rate) > 0.01 * max(1, column.rate):
                raise line.error(
                    f"the rate of {where} is {column.rate:g}, but its histogram sums to "
                    f"{total:g}; a rate of -1 takes the histogram's"
                )
            if column.rate > 0 and not self.channels[column.channel]["mc_stats"]:
                nominal = nominal * column.rate / total
        elif column.rate == -1:
            raise line.error(f"the rate -1 takes a histogram's sum, but {where} has no shapes")
        return Process(
            name=column.process,
            is_signal=column.is_signal,
            nominal=nominal.tolist(),
            errors=None if errors is None else errors.tolist(),
            kappas={},
            morphs={},
            factors=[POI] * column.is_signal,
        )

    def _observe(self, channel: Channel) -> None:
        name, lines = channel["name"], self._table.lines
        if all(process["is_signal"] for process in channel["processes"]):
            raise lines["rate"].error(f"the bin {name!r} has no background")
        sizes = {process["name"]: len(process["nominal"]) for process in channel["processes"]}
        if self._table.observed is not None:
            stated, histogram = self._table.observed[name], self._shapes.find(name, "data_obs")
            counts = histogram.values if histogram else np.array([stated])
            if counts.min() < 0:
                raise lines["observation"].error(f"the bin {name!r} has a negative observation")
            if stated != -1 and abs(counts.sum() - stated) > max(0.005 * stated, 0.01):
                raise lines["observation"].error(
                    f"{name!r} has {stated:g} events, but its data_obs sums to {counts.sum():g}; "
                    "an observation of -1 takes the histogram's"
                )
            channel["observed"], sizes["data_obs"] = counts.tolist(), len(counts)
        if len(set(sizes.values())) > 1:
            listing = ", ".join(f"{process} has {size}" for process, size in sizes.items())
            raise self._table.shapes[0].error(f"the shapes of {name!r} differ in bins: {listing}")

    def _nuisance(self, line: Line) -> None:
        kind = line.words[1]
        name = self._declare(line, free(0, -1, 1) if kind == "lnU" else unit_gaussian(_REACH[kind]))
        for column, entry in self._entries(line):
            if not (process := self._processes.get(column)):
                continue
            place = column.channel, column.process, f"{name}Up"
            if kind == "shape" or (kind == "shape?" and self._shapes.find(*place, optional=True)):
                self._morph(line, column, line.number(entry))
            else:
                _add_kappas(process, name, *_kappas(line, entry))

    def _morph(self, line: Line, column: Column, strength: float) -> None:
        name, process = line.words[0], self._processes[column]
        where, total = f"{column.process!r} in {column.channel!r}", sum(process["nominal"])
        if strength < 0 or name in process["morphs"]:
            raise line.error(f"{where} needs one positive strength of the shape {name!r}")
        mc_stats = self.channels[column.channel]["mc_stats"]
        splits, sides = not mc_stats or mc_stats["splits_shapes"], []
        for variation in f"{name}Down", f"{name}Up":
            if not (found := self._shapes.find(column.channel, column.process, variation)):
                raise line.error(f"no line 'shapes' names varied histograms for {where}")
            if len(found.values) != len(process["nominal"]):
                raise line.error(f"{variation} of {where} has other bins than the nominal shape")
            if splits and found.values.sum() <= 0:
                raise line.error(f"{variation} of {where} must have a positive sum")
            sides.append(found.values)
        if splits:
            kappas = np.sum(sides, axis=1) / self._sums[column]
            if np.abs(kappas - 1).max() >= _SAME_TOTAL:
                _add_kappas(process, name, *(kappas**strength).tolist())
            sides = [side * total / side.sum() for side in sides]
        down, up = (side.tolist() for side in sides)
        process["morphs"][name] = Morph(down=down, up=up, strength=strength)

    def _gamma(self, line: Line) -> None:
        events = line.number("".join(line.words[2:3]))
        if events < 0 or events % 1:
            raise line.error(f"gmN needs a whole number of events, not {events:g}")
        name = self._declare(line, poisson_factor(events))
        for column, entry in self._entries(line):
            process, weight = self._processes[column], line.number(entry)
            rate = sum(process["nominal"])
            if weight < 0 or abs(weight * events - rate) > max(0.05 * max(rate, 1), weight):
                raise line.error(
                    f"{events:g} events times {weight:g} are not the rate of {column.process!r} "
                    f"in {column.channel!r}, {rate:g}"
                )
            if any(each != POI for each in process["factors"]):
                raise line.error(f"{column.process!r} in {column.channel!r} already has a gmN")
            process["factors"].append(name)
            if process["errors"] is None:
                process["nominal"] = [weight * max(events, 1)]
            elif not self.channels[column.channel]["mc_stats"]:
                process["factors"].append(weight * max(events, 1) / rate)

    def _param(self, line: Line) -> None:
        if len(line.words) < 4:
            raise line.error("write: NAME param MEAN SIGMA [LOW,HIGH]")
        mean, width, rest = line.number(line.words[2]), line.words[3], line.words[4:]
        sides = re.fullmatch(r"-(.+)/\+(.+)", width)
        below, above = map(line.number, sides.groups() if sides else (width, width))
        if min(below, above) <= 0:
            raise line.error("the width must be positive, or be written as -0.1/+0.2")
        bounds = mean - _REACH["param"] * below, mean + _REACH["param"] * above
        if rest:
            bounds = _bounds(line, rest, mean)
        self._declare(
            line,
            Parameter(constraint="gaussian", initial=mean, bounds=bounds, numbers=(below, above)),
        )

    def _rate_parameters(self) -> None:
        """As in Combine, the first line with a name defines it, and later ones only use it."""
        lines, formulae = self._lines["rateParam"], dict[str, Line]()
        for line in lines:
            if len(line.words) < 5 or ":" in line.words[4].replace("::", ""):
                raise line.error(
                    "write: NAME rateParam BIN PROCESS, and then START [LOW,HIGH] or "
                    "FORMULA PARAMETERS; a function from a RooWorkspace is not supported"
                )
            name, _, _, _, start, *rest = line.words
            if "@" in start or (rest and not rest[0].startswith("[")):
                formulae.setdefault(name, line)
            else:
                initial = line.number(start)
                bounds = _bounds(line, rest, initial) if rest else (None, None)
                self.parameters.setdefault(name, free(initial, *bounds))
        meanings = self._resolved(formulae)
        for line in lines:
            name, _, channel, process = line.words[:4]
            columns = [
                column
                for column in self._table.columns
                if fnmatchcase(column.channel, channel) and fnmatchcase(column.process, process)
            ]
            if not columns:
                raise line.error(f"no process {process!r} is in a bin {channel!r}")
            for own in filter(None, map(self._processes.get, columns)):
                own["factors"].append(meanings[name])
                if len(own["factors"]) > MAX_FACTORS:
                    raise line.error(f"a process has more than the limit of {MAX_FACTORS} factors")

    def _resolved(self, formulae: dict[str, Line]) -> dict[str, Formula]:
        """What each name stands for, in terms of parameters alone."""
        meanings: dict[str, Formula] = {} if self._mass is None else {"MH": float(self._mass)}
        meanings |= {name: name for name in self.parameters}
        uses = {
            name: [each for each in "".join(line.words[5:]).split(",") if each]
            for name, line in formulae.items()
        }
        try:
            order = list(TopologicalSorter(uses).static_order())
        except CycleError as error:
            raise formulae[error.args[1][0]].error("the formula depends on itself") from error
        for name in filter(formulae.__contains__, order):
            line = formulae[name]
            if name in meanings:
                raise line.error(f"{name!r} is both a formula and a parameter")
            if len(line.words) > 6 and not line.words[5].endswith(","):
                raise line.error("write the formula without spaces, and then its parameters: a,b")
            for missing in (each for each in uses[name] if each not in meanings):
                way_on = "; give it with --mass" * (missing == "MH")
                raise line.error(f"the card has no parameter {missing[:40]!r}{way_on}")
            try:
                arguments = [(each, meanings[each]) for each in uses[name]]
                meanings[name] = parse_formula(line.words[4], arguments)
            except StatsError as error:
                raise line.error(str(error)) from error
        return meanings

    def _mc_stats(self, line: Line) -> None:
        given = [line.number(word) for word in line.words[2:]]
        threshold, signal, mode, *rest = given + [0, 0, 1][len(given) :]
        if not given or rest or signal not in (0, 1) or mode not in (1, 2):
            raise line.error("write: BIN autoMCStats THRESHOLD [0 or 1] [1 or 2]")
        if not (names := [name for name in self.channels if fnmatchcase(name, line.words[0])]):
            raise line.error(f"there is no bin {line.words[0]!r}")
        for name in names:
            self.channels[name]["mc_stats"] = McStats(
                threshold=threshold, include_signal=bool(signal), splits_shapes=mode == 1
            )

    def groups(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for line in self._lines["group"]:
            name, sign, members = line.words[0], "".join(line.words[2:3]), line.words[3:]
            if sign != ("+=" if name in groups else "="):
                raise line.error("a group starts with 'NAME group = …', and grows with '+='")
            for member in (each for each in members if each not in self.parameters):
                raise line.error(f"the card has no parameter {member[:40]!r}")
            groups[name] = list(dict.fromkeys([*groups.get(name, []), *members]))
        return groups


def _labelled(path: Path) -> tuple[str, Path]:
    """As for combineCards.py, `LABEL=card.txt` puts a label before the names of its channels."""
    match = None if path.exists() else re.fullmatch(r"(\w+)=(.+)", str(path))
    return (f"{match[1]}_", Path(match[2]).expanduser()) if match else ("", path)


def is_card(path: Path) -> bool:
    """Whether the file is a datacard, as is any that neither is called nor starts like JSON."""
    try:
        _, path = _labelled(path)
        if path.suffix.lower() == ".json" or not path.is_file():
            suffix = path.suffix.lower()
            return suffix == ".txt" or (suffix != ".json" and "$MASS" in str(path))
        with path.open("rb") as file:
            return not re.match(rb"[\s\0\x80-\xff]*[\[{]", file.read(4096))
    except OSError:
        return False


def channels_of(path: Path) -> set[str]:
    """The names of a card's channels, without reading its histograms."""
    label, path = _labelled(path)
    return {label + column.channel for column in read_table(path, read_text(path)).columns}


def read_card(path: Path, mass: float | None = None) -> Spec:
    """Return a workspace that holds this card alone. `mass` is `$MASS`, in the path too."""
    if mass is not None:
        path = Path(str(path).replace("$MASS", mass_text(mass)))
    label, path = _labelled(path)
    text = read_text(path)
    table = read_table(path, text)
    with ExitStack() as files:
        reader = _Reader(table, Shapes(table.shapes, mass, files), mass)
        reader.read()
    for channel in reader.channels.values():
        channel["name"] = label + channel["name"]
    card = Card(
        name=path.name,
        channels=list(reader.channels.values()),
        parameters=reader.parameters,
        groups=reader.groups(),
        marked_asimov=ASIMOV_MEASUREMENT in text,
        marked_blind=BLIND_MEASUREMENT in text,
    )
    return {CARDS: [card]}
