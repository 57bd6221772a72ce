"""The lines of a datacard, and the table of channels and processes at its head."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ....common.documents import nearest
from ...errors import StatsError
from ..documents import MAX_MEGABYTES

#: What the second word of a line below the table may be.
KINDS = ("lnN", "lnU", "gmN", "shape", "shape?", "param", "rateParam", "autoMCStats", "group")

_KEYWORDS = ("imax", "jmax", "kmax", "shapes", "bin", "observation", "process", "rate")
NUMBER = re.compile(r"[+-]?(\d++\.?\d*+|\.\d++)([eE][+-]?\d++)?", re.ASCII)
#: Word processors and PDF files turn a minus into these.
_DASHES = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}", "---")


@dataclass(frozen=True)
class Line:
    path: Path
    position: int
    words: list[str]

    def error(self, cause: str) -> StatsError:
        return StatsError(f"{self.path}, line {self.position}: {cause}")

    def number(self, word: str) -> float:
        if not NUMBER.fullmatch(word) or not math.isfinite(float(word)):
            hint = "; write a decimal point, and no commas" * ("," in word)
            raise self.error(f"{word[:40]!r} is not a number{hint}")
        return float(word)

    def entries(self, count: int, what: str) -> list[str]:
        """Return the words after the first, which must be as many as there are of `what`."""
        if (found := len(self.words) - 1) != count:
            raise self.error(f"it has {found} entries for {count} {what}")
        return self.words[1:]


@dataclass(frozen=True)
class Column:
    channel: str
    process: str
    is_signal: bool
    rate: float


@dataclass(frozen=True)
class CardTable:
    columns: list[Column]
    #: By channel. It is None if the card has no observation.
    observed: dict[str, float] | None
    #: The last line that starts with each keyword.
    lines: dict[str, Line]
    shapes: list[Line]
    #: All lines after the rates.
    below: list[Line]

    def require_count(self, keyword: str, found: int, what: str) -> None:
        """Check the count of `imax`, `jmax` or `kmax`, which shows when a card was cut short."""
        line = self.lines.get(keyword)
        if line and (stated := "".join(line.words[1:2])) != "*" and line.number(stated) != found:
            raise line.error(f"{keyword} is {stated}, but the card has {found} {what}")


def read_text(path: Path) -> str:
    """Bytes that are not UTF-8 are let through, since they stand in comments."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_MEGABYTES * 2**20 + 1)
    except OSError as error:
        raise StatsError(f"cannot read {path}: {error.strerror}") from error
    if len(raw) > MAX_MEGABYTES * 2**20:
        raise StatsError(f"{path} is larger than the limit of {MAX_MEGABYTES} MB")
    if raw.startswith(b"root\0"):
        raise StatsError(f"{path} is a ROOT file; give the text of the datacard instead")
    if b"\0" in raw:
        raise StatsError(f"{path} is not UTF-8 text; save the datacard as UTF-8")
    return raw.decode("utf-8-sig", errors="backslashreplace")


def _lines(path: Path, text: str) -> list[Line]:
    """Return those that are neither comments nor rules."""
    lines = []
    for position, whole in enumerate(re.split(r"\r\n?|\n", text.translate(_DASHES)), 1):
        content = whole.partition("#")[0].strip()
        if re.search(r"[^\W_]", content) and not content.startswith("--"):
            lines.append(Line(path, position, content.split()))
    return lines


def _columns(bins: Line, first: Line, second: Line, rates: Line) -> list[Column]:
    def holds_numbers(line: Line) -> bool:
        return all(re.fullmatch(r"[+-]?\d+", word) for word in line.words[1:])

    names, numbers = first, second
    if holds_numbers(first) and not holds_numbers(second):
        names, numbers = second, first
    size = len(bins.words) - 1
    rows = (line.entries(size, "columns") for line in (bins, names, numbers, rates))
    columns: dict[tuple[str, str], Column] = {}
    signals: dict[str, bool] = {}
    for channel, process, number, rate in zip(*rows, strict=True):
        is_signal = numbers.number(number) <= 0
        if (channel, process) in columns:
            raise names.error(f"{process!r} has two columns in the bin {channel!r}")
        if signals.setdefault(process, is_signal) != is_signal:
            raise numbers.error(f"{process!r} is a signal in some bins and a background in others")
        columns[channel, process] = Column(channel, process, is_signal, rates.number(rate))
    if not any(signals.values()):
        raise numbers.error("no process is a signal, which has a number of 0 or below")
    return list(columns.values())


def _observed(line: Line, named: Line | None, channels: Sequence[str]) -> dict[str, float]:
    names = named.words[1:] if named else channels
    if named and sorted(names) != sorted(channels):
        raise named.error(f"these are not the bins of the processes, {', '.join(channels)[:200]}")
    return dict(zip(names, map(line.number, line.entries(len(names), "bins")), strict=True))


def _head(lines: Sequence[Line]) -> dict[str, list[Line]]:
    """Return the lines down to the rates, by keyword."""
    head: dict[str, list[Line]] = {keyword: [] for keyword in _KEYWORDS}
    for line in lines:
        keyword, kind = line.words[0].lower(), "".join(line.words[1:2])
        if keyword in head:
            head[keyword].append(line)
            if keyword == "rate":
                break
        elif kind in KINDS:
            raise line.error(f"{kind} must come after the line 'rate'")
        elif meant := nearest(keyword[:40], _KEYWORDS, 0.85):
            raise line.error(f"no line starts with {keyword!r}; did you mean {meant!r}?")
        # A title, such as that of combineCards.py, may stand above all else.
        elif any(head.values()):
            raise line.error(
                f"above the rates a line starts with # or one of {', '.join(_KEYWORDS)}, "
                f"not {keyword[:40]!r}"
            )
    return head


def read_table(path: Path, text: str) -> CardTable:
    """Return the head of the card, checked for consistency, and the lines below it."""
    lines = _lines(path, text)
    head = _head(lines)
    if not head["rate"]:
        raise StatsError(f"{path} is neither a pyhf workspace nor a datacard with a line 'rate'")
    (rates,) = head["rate"]
    for keyword, most in {"bin": 2, "process": 2, "observation": 1}.items():
        for line in head[keyword][most:]:
            raise line.error(f"this is one line {keyword!r} too many")
    if not head["bin"] or len(head["process"]) < 2:
        raise rates.error("above it must stand a line 'bin', and two 'process': names and numbers")
    columns = _columns(head["bin"][-1], head["process"][0], head["process"][1], rates)
    channels, observed = list(dict.fromkeys(column.channel for column in columns)), None
    for line in head["observation"]:
        named = head["bin"][0] if head["bin"][0].position < line.position else None
        observed = _observed(line, named, channels)
    last = {keyword: own[-1] for keyword, own in head.items() if own}
    below = [line for line in lines if line.position > rates.position]
    table = CardTable(columns, observed, last, head["shapes"], below)
    table.require_count("imax", len(channels), "bins")
    others = len({column.process for column in columns}) - 1
    table.require_count("jmax", others, "processes beside the first")
    return table
