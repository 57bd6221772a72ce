"""Finds the histograms that a datacard's `shapes` lines name."""

from __future__ import annotations

import re
import struct
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Floats
from ...errors import StatsError
from .text import Line

#: Of all histograms of a card together, unpacked. A small ROOT file can hold far more.
MAX_HISTOGRAM_MEGABYTES = 500

_ONLY_HISTOGRAMS = "only TH1 histograms are supported, and no unbinned or parametric shapes"
#: How each class stores its bins.
_NUMBERS = {"TH1C": "i1", "TH1S": ">i2", "TH1I": ">i4", "TH1F": ">f4", "TH1D": ">f8"}
#: ROOT sets this bit in the length that precedes an object.
_LENGTH_MARK = 0x40000000


@dataclass(frozen=True)
class StoredHistogram:
    """The bins without the underflow and the overflow, as Combine takes them."""

    values: Floats
    #: Those of a varied histogram play no part, and are left at zero.
    errors: Floats


def mass_text(mass: float) -> str:
    """Return what `$MASS` stands for."""
    return str(mass).removesuffix(".0")


def _values_alone(key: Any) -> Floats:
    """Read the bins of a stored TH1 without its axes and styles, which take far longer."""
    chunk, cursor = key.get_uncompressed_chunk_cursor()
    raw = chunk.remainder(cursor.index, cursor, {})
    # After a header of six bytes come the length of all else in a TH1, that, and the bins.
    start = 10 + (struct.unpack_from(">I", raw, 6)[0] ^ _LENGTH_MARK)
    (count,) = struct.unpack_from(">I", raw, start)
    return np.frombuffer(raw, _NUMBERS[key.classname()], count, start + 4)[1:-1].astype(float)


class Shapes:
    """The histograms of one card. Its files stay open until `files` is closed."""

    def __init__(self, lines: Sequence[Line], mass: float | None, files: ExitStack) -> None:
        self._lines: dict[tuple[str, str], Line] = {}
        self._mass, self._files, self._bytes = mass, files, 0
        self._opened: dict[str, Any] = {}
        for line in lines:
            if len(line.words) < 5 and line.words[3:] != ["FAKE"]:
                raise line.error("write: shapes PROCESS BIN FILE HISTOGRAM [VARIED_HISTOGRAM]")
            if any(":" in pattern for pattern in line.words[4:6]):
                raise line.error(f"it names a RooWorkspace or a tree; {_ONLY_HISTOGRAMS}")
            _, process, channel, *_ = line.words
            if (other := self._lines.setdefault((channel, process), line)) is not line:
                raise line.error(f"line {other.position} already gives these shapes")

    def _line(self, channel: str, process: str) -> Line | None:
        """Return the most specific one, or None if the process is only counted."""
        for key in (channel, process), (channel, "*"), ("*", process), ("*", "*"):
            if line := self._lines.get(key):
                return None if line.words[3] == "FAKE" else line
        for line in self._lines.values():
            raise line.error(
                f"no line 'shapes' covers {process!r} in the bin {channel!r}; "
                f"if that is only counted, add: shapes * {channel} FAKE"
            )
        return None

    def _filled(self, line: Line, pattern: str, channel: str, process: str, variation: str) -> str:
        words = {"$CHANNEL": channel, "$PROCESS": process, "$SYSTEMATIC": variation}
        if self._mass is not None:
            words["$MASS"] = mass_text(self._mass)

        def fill(match: re.Match[str]) -> str:
            if match[0] not in words:
                way_on = "give it with --mass" if match[0] == "$MASS" else "write it out"
                raise line.error(f"{match[0]} has no value; {way_on}")
            return words[match[0]]

        return re.sub(r"\$(CHANNEL|PROCESS|SYSTEMATIC|MASS|\w*)", fill, pattern)

    def _file(self, line: Line, name: str) -> Any:
        if name not in self._opened:
            import uproot  # slow, and a counting card does without it

            path = line.path.parent / name
            if not path.is_file() and not (path := Path(name)).is_file():
                raise line.error(f"there is no file {name}, beside the card or in this folder")
            self._opened[name] = uproot.open(self._files.enter_context(path.open("rb")))
        return self._opened[name]

    def _read(self, line: Line, file: str, name: str, *, with_errors: bool) -> StoredHistogram:
        key = self._file(line, file).key(name)
        if key.classname() not in _NUMBERS:
            raise line.error(f"{name} in {file} is a {key.classname()}; {_ONLY_HISTOGRAMS}")
        self._bytes += key.data_uncompressed_bytes
        if self._bytes > MAX_HISTOGRAM_MEGABYTES * 2**20:
            raise line.error(f"the histograms pass the limit of {MAX_HISTOGRAM_MEGABYTES} MB")
        values = _values_alone(key)
        variances = key.get().variances().astype(float) if with_errors else np.zeros_like(values)
        if not np.isfinite([values, variances]).all():
            raise line.error(f"{name} in {file} has a bin that is not a finite number")
        return StoredHistogram(values, np.sqrt(np.abs(variances)))

    def find(
        self, channel: str, process: str, variation: str = "", *, optional: bool = False
    ) -> StoredHistogram | None:
        """Return the histogram, or None if the card names none or an `optional` one is absent."""
        line = self._line(channel, process)
        if line is None or (variation and len(line.words) < 6):
            return None
        file, name = (
            self._filled(line, pattern, channel, process, variation)
            for pattern in (line.words[3], line.words[5 if variation else 4])
        )
        try:
            return self._read(line, file, name, with_errors=not variation)
        except KeyError as error:
            if optional:
                return None
            raise line.error(f"{file} has no histogram {name}") from error
        except StatsError:
            raise
        except Exception as error:  # a damaged file can trip anything in its reader
            cause = " ".join(str(error).split())[:200]
            raise line.error(f"cannot read {name} from {file} as a ROOT file: {cause}") from error
