"""A campaign: the settings of one period of data taking, from campaigns.toml and a config."""

from __future__ import annotations

import json
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

from pydantic import TypeAdapter, ValidationError

from ...common.documents import explain, nearest
from ...common.shipping import Shipped
from .objects import NanoAODObjects

#: In a config's [campaigns], the table that changes every campaign.
ALL = "all"

Tables = Mapping[str, Mapping[str, Any]]
Ranges = dict[str, tuple[float, float]]
Kind = TypeVar("Kind")


def _require_rising(name: str, ranges: Ranges) -> None:
    for variable, (low, high) in ranges.items():
        if not low < high:
            raise ValueError(f"{name}.{variable} must be [low, high]")


@dataclass(frozen=True, kw_only=True)
class Lookup:
    """One correction of a correctionlib file, and what to call it with."""

    __pydantic_config__: ClassVar = {"extra": "forbid"}

    file: str
    name: str
    #: In the correction's order: a variable, a constant, or the words for nominal, up and down.
    inputs: tuple[str | float | tuple[str, str, str], ...]
    #: A variable beyond its range is moved to the nearer end.
    clamp: Ranges = field(default_factory=dict)

    def __post_init__(self) -> None:
        _require_rising("clamp", self.clamp)

    @property
    def key(self) -> str:
        return f"{self.file}:{self.name}"

    @property
    def is_varied(self) -> bool:
        return any(isinstance(given, tuple) for given in self.inputs)


@dataclass(frozen=True, kw_only=True)
class Correction(Lookup):
    of: Literal["event", "electrons", "muons", "jets", "b_tags", "jet_energy", "jet_veto"]
    #: Only what has low ≤ variable < high is corrected.
    within: Ranges = field(default_factory=dict)
    #: Relative, of each factor, where the file has no variations.
    uncertainty: float = 0.0
    #: Of "b_tags": how often such a jet is tagged in the simulation. Three numbers are for light,
    #: c and b jets.
    efficiency: float | tuple[float, float, float] | Lookup | None = None
    #: A larger factor comes from where the correction's authors had next to no simulated events.
    max_factor: float = 100.0

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_rising("within", self.within)
        if not 0 <= self.uncertainty < 1:
            raise ValueError("uncertainty must be a fraction, at least 0 and below 1")
        if self.uncertainty and self.is_varied:
            raise ValueError("give uncertainty or the words for the variations, not both")
        if self.of == "jet_energy" and (self.uncertainty or self.is_varied):
            raise ValueError("a correction of jet_energy must itself give the relative uncertainty")
        if self.of == "jet_veto" and (self.uncertainty or self.is_varied):
            raise ValueError("a jet_veto has no uncertainty")
        if not self.max_factor > 0:
            raise ValueError("max_factor must be positive")
        if (self.of == "b_tags") != (self.efficiency is not None):
            raise ValueError('of = "b_tags" needs an efficiency, and nothing else takes one')
        given = self.efficiency if isinstance(self.efficiency, tuple) else (self.efficiency,)
        if any(isinstance(each, float) and not 0 <= each < 1 for each in given):
            raise ValueError("efficiency must be a fraction, at least 0 and below 1")

    @property
    def lookups(self) -> list[Lookup]:
        return [self, self.efficiency] if isinstance(self.efficiency, Lookup) else [self]

    def covers(self, flavour: int) -> bool:
        """Return whether it corrects the tags of jets with this `hadronFlavour`."""
        ranges = (r for name, r in self.within.items() if name.endswith("hadronFlavour"))
        return self.of == "b_tags" and all(low <= flavour < high for low, high in ranges)


@dataclass(frozen=True)
class Rules:
    """A campaign's keys, beside those of [nanoaod]."""

    #: Branches, of which any must be true.
    triggers: tuple[str, ...] = ()
    #: Branches, of which all must be true.
    filters: tuple[str, ...] = ()
    #: The path of the list of certified luminosity blocks.
    certified: str = ""
    #: The first and the last of its runs; empty if they are not known.
    runs: tuple[int, ...] = ()
    #: Electrons whose cluster has an |η| in this range lie in a gap of the calorimeter.
    electron_gap: tuple[float, ...] = (1.444, 1.566)
    #: CMS demands a jet veto map for this period.
    needs_jet_veto: bool = False
    jet_id_rule: Literal["2016", "2017", "run3"] = "2017"
    corrections: dict[str, Correction] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, ends in (("runs", self.runs), ("electron_gap", self.electron_gap)):
            if ends and (len(ends) != 2 or not ends[0] <= ends[1]):
                raise ValueError(f"{name} must be [first, last], or empty")


@dataclass(frozen=True)
class Payload:
    """What a `Lookup` needs of its file."""

    #: Of its inputs: "real", "int" or "string".
    types: tuple[str, ...]
    compressed: Shipped[bytes]


@dataclass(frozen=True)
class Campaign:
    name: str
    rules: Rules
    #: For files before NanoAODv15, and for those of v15. None without a working point.
    objects: NanoAODObjects | None
    objects_v15: NanoAODObjects | None
    #: The contents of the files that `rules` names, since workers cannot open them.
    mask: Shipped[bytes] | None = None
    payloads: Mapping[str, Payload] = field(default_factory=dict)

    @property
    def flags(self) -> dict[str, tuple[str, ...]]:
        """The names of the branches that decide each row of the cutflow."""
        return {"trigger": self.rules.triggers, "filters": self.rules.filters}

    @property
    def vetoes(self) -> dict[str, Correction]:
        """The jet veto maps by name: the only corrections that apply to data too."""
        return {name: c for name, c in self.rules.corrections.items() if c.of == "jet_veto"}


_OBJECT_KEYS = [each.name for each in fields(NanoAODObjects)]
_RULE_KEYS = [each.name for each in fields(Rules)]


@cache
def built_in() -> dict[str, dict[str, Any]]:
    tables = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    for name, table in tables.items():
        tables[name] = tables.get(table.pop("like", None), {}) | table
    return tables


def names(changes: Tables) -> list[str]:
    return list({**built_in(), **changes}.keys() - {ALL})


def _checked(kind: type[Kind], values: Mapping[str, Any], place: str) -> Kind:
    own = {each.name: values[each.name] for each in fields(kind) if each.name in values}  # type: ignore[arg-type]
    try:
        return TypeAdapter(kind).validate_json(json.dumps(own), strict=True)
    except ValidationError as error:
        raise ValueError(explain(error, place)) from error


def _objects(
    ours: Mapping[str, Any], theirs: Mapping[str, Any], place: str
) -> NanoAODObjects | None:
    objects = _checked(NanoAODObjects, {**ours, **theirs}, place)
    # A working point belongs to its tagger.
    is_ours = "b_tag_min" in ours and objects.b_tagger == ours["b_tagger"]
    return objects if is_ours or "b_tag_min" in theirs else None


def campaign_of(name: str, changes: Tables) -> Campaign:
    """`changes` is a config's [campaigns]. No file is read. Faults raise ValueError."""
    place, own, shared = f"campaigns.{name}", dict(changes.get(name, {})), changes.get(ALL, {})
    for table, keys in ((place, own.keys() - {"like"}), (f"campaigns.{ALL}", shared.keys())):
        for key in sorted(keys - {*_OBJECT_KEYS, *_RULE_KEYS}):
            guess = nearest(key, [*_OBJECT_KEYS, *_RULE_KEYS, "like"])
            raise ValueError(f"unknown key {table}.{key}; did you mean {guess}?")
    like = str(own.pop("like", name))
    if like not in built_in():
        raise ValueError(
            f"{place}: there is no campaign {like}. The built-in ones are "
            f'{", ".join(built_in())}; a new one starts from one of them, as in like = "2018UL"'
        )
    ours, theirs = built_in()[like], {**shared, **own}
    if all(isinstance(table.get("corrections"), dict) for table in (shared, own)):
        theirs["corrections"] = shared["corrections"] | own["corrections"]
    return Campaign(
        name,
        _checked(Rules, ours | theirs, place),
        _objects(ours, theirs, place),
        _objects(ours | ours.get("v15", {}), theirs, place),
    )
