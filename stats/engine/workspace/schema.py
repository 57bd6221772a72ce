"""What a pyhf workspace may hold (its schema 1.0.0), and each sample as arrays."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, Field, StrictBool, StrictStr, ValidationError

from ....common.documents import explain
from ...arrays import Floats
from ...errors import StatsError

Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Numbers = Annotated[list[Number], Field(min_length=1)]


class _Closed(BaseModel, extra="forbid"):
    pass


class _Named(_Closed):
    name: StrictStr


class _Shapes(_Closed):
    hi_data: Numbers
    lo_data: Numbers


class _Factors(_Closed):
    hi: Number
    lo: Number


class _Histosys(_Named):
    type: Literal["histosys"]
    data: _Shapes


class _Normsys(_Named):
    type: Literal["normsys"]
    data: _Factors


class _Errors(_Named):
    type: Literal["shapesys", "staterror"]
    data: Numbers


class _Bare(_Named):
    type: Literal["lumi", "normfactor", "shapefactor"]
    data: None


class _Sample(_Named):
    data: Numbers
    modifiers: list[Annotated[_Histosys | _Normsys | _Errors | _Bare, Field(discriminator="type")]]


class _Channel(_Named):
    #: `read_sample` checks each, so that one which no patch changes is checked only once.
    samples: Annotated[list[Any], Field(min_length=1)]


class _Observation(_Named):
    data: Numbers


class Setting(_Named):
    """What a measurement says of one parameter."""

    inits: Numbers = []
    bounds: Annotated[list[tuple[Number, Number]], Field(min_length=1)] = []
    auxdata: Numbers = []
    factors: Numbers = []
    sigmas: Numbers = []
    fixed: StrictBool = False


class MeasurementConfig(_Closed):
    poi: StrictStr
    parameters: list[Setting]


class _Measurement(_Named):
    config: MeasurementConfig


class Outline(_Closed):
    """A workspace, down to its samples."""

    channels: Annotated[list[_Channel], Field(min_length=1)]
    measurements: Annotated[list[_Measurement], Field(min_length=1)]
    observations: Annotated[list[_Observation], Field(min_length=1)]
    version: Literal["1.0.0"]


@dataclass(frozen=True)
class SampleEntry:
    name: str
    nominal: Floats
    #: (name, type) of all its modifiers, sorted.
    modifiers: tuple[tuple[str, str], ...]
    histosys: tuple[str, ...]
    #: (bins, 2, histosys): the parts of each shift that are odd and even in its parameter.
    shifts: Floats
    #: The factors at +1 and −1.
    normsys: dict[str, tuple[float, float]]
    #: The normfactors and lumi.
    factors: tuple[str, ...]
    #: The modifiers with a parameter in each bin, and their errors if they have any.
    per_bin: dict[str, Floats | None]

    @classmethod
    def empty(cls, bins: int) -> SampleEntry:
        """A sample without a name, events or modifiers."""
        return cls("", np.zeros(bins), (), (), np.zeros((bins, 2, 0)), {}, (), {})


#: The samples of each channel, in pyhf's order of channels.
Channels = dict[str, list[SampleEntry]]

_Part = TypeVar("_Part", bound=BaseModel)


def checked(kind: type[_Part], document: Any, place: str = "") -> _Part:
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        faults = re.sub(r" or instance of \w+", "", explain(error, place)[:300])
        raise StatsError(f"not a valid pyhf workspace: {faults}") from error


def require_unique(names: Iterable[str], what: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise StatsError(f"there are {count} {what} named {name!r}")


def read_sample(document: Any, channel: str, place: str) -> SampleEntry:
    sample = checked(_Sample, document, place)
    nominal, where = np.array(sample.data), f"sample {sample.name!r} of channel {channel!r}"

    def sized(name: str, values: list[float]) -> list[float]:
        if len(values) != len(nominal):
            raise StatsError(f"{where} has {len(nominal)} bins, but its {name!r} has {len(values)}")
        return values

    require_unique((m.name for m in sample.modifiers if m.type == "shapesys"), "shapesys")
    # As in pyhf, the last of two modifiers with one type and name counts.
    modifiers = {(modifier.name, modifier.type): modifier for modifier in sample.modifiers}
    shapes, normsys, factors = {}, {}, []
    per_bin: dict[str, Floats | None] = {}
    for (name, kind), modifier in modifiers.items():
        if isinstance(modifier, _Histosys):
            shapes[name] = sized(name, modifier.data.hi_data), sized(name, modifier.data.lo_data)
        elif isinstance(modifier, _Normsys):
            normsys[name] = modifier.data.hi, modifier.data.lo
            if min(normsys[name]) <= 0:
                raise StatsError(f"the factors of normsys {name!r} must be positive in {where}")
        elif isinstance(modifier, _Errors):
            per_bin[name] = np.array(sized(name, modifier.data))
        elif kind == "shapefactor":
            per_bin[name] = None
        elif kind == "lumi" and name != "lumi":
            raise StatsError(f"the lumi modifier of {where} must be named 'lumi', not {name!r}")
        else:
            factors.append(name)
    up, down = np.array(list(shapes.values())).reshape(-1, 2, len(nominal)).transpose(1, 2, 0)
    shifts = np.stack([(up - down) / 2, (up + down) / 2 - nominal[:, None]], axis=1)
    kinds = tuple(sorted(modifiers))
    return SampleEntry(
        sample.name, nominal, kinds, tuple(shapes), shifts, normsys, tuple(factors), per_bin
    )


def read_channels(
    channels: Iterable[Mapping[str, Any]], known: Mapping[int, SampleEntry]
) -> Channels:
    """`known` holds samples that were read before, by the `id` of their documents."""
    read = []
    for number, channel in enumerate(channels):
        name = channel["name"]
        samples = [
            known.get(id(each)) or read_sample(each, name, f"channels.{number}.samples.{index}")
            for index, each in enumerate(channel["samples"])
        ]
        require_unique((sample.name for sample in samples), f"samples in channel {name!r}")
        if len({len(sample.nominal) for sample in samples}) > 1:
            raise StatsError(f"the samples of channel {name!r} differ in their numbers of bins")
        read.append((name, samples))
    require_unique((name for name, _ in read), "channels")
    return dict(sorted(read))
