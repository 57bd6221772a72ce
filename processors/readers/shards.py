"""What a shard, a file from `simulate`, says about itself, and which shards may go together."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..errors import InputError

#: The newest version of `simulate`'s format that this release knows.
_FORMAT = 3
#: The bits of a hard event's number above these tell its shard.
HARD_EVENT_BITS = 23
#: Where a Delphes file may have its tracks. The first that it has is taken.
TRACK_COLLECTIONS = ("EFlowTrack", "Track")
#: A shard stores only the tracks above this pT, and within this ΔR of a possible b jet.
TRACK_PT, TRACK_CONE = 1.0, 1.5


@dataclass(frozen=True)
class Shard:
    #: The process and its slice, such as "hh/boosted".
    slice: str
    detector: str
    #: Its events tuned something, so they must not enter a result.
    pilot: bool
    #: Format 1 holds only the events that pass these cuts. None for a complete shard.
    coverage: Mapping[str, Any] | None
    #: The few cuts that a complete shard was made with.
    reach: Mapping[str, float]
    #: Of gg → hh: the three κλ terms, summed over all trials like the record's `sum_weights`.
    kappa_sums: Sequence[float] | None = None
    #: Its Higgs pairs are weighted to a higher-order shape in m_hh.
    is_higher_order: bool = False

    @property
    def is_skimmed(self) -> bool:
        return self.coverage is not None

    @staticmethod
    def of(record: Mapping[str, Any]) -> Shard:
        if record["format"] > _FORMAT:
            raise InputError(f"its format, {record['format']}, is from a newer release")
        name = f"{record['definition']['name']}/{record['slice']}"
        if record["format"] == 1:
            return Shard(name, "paper", False, record["coverage"], {})
        of_pairs = record.get("kappa_sums"), bool(record["definition"].get("m_hh_factors"))
        return Shard(name, record["detector"], record["pilot"], None, record["reach"], *of_pairs)


def joined(records: Sequence[str], parts_with_events: int) -> tuple[Shard, float]:
    """Describe a file and count its trials, from a record for each shard that hadd joined."""
    if len(records) < max(parts_with_events, 1):
        raise InputError(
            "it holds events from simulate but has lost their record, which says how many were "
            "tried; list the shards themselves, or join them with hadd"
        )
    if len(set(records)) < len(records):
        raise InputError("it was joined from the same shard twice")
    try:
        stored = [json.loads(text) for text in records]
        first, *others = map(Shard.of, stored)
        trials = sum(float(record["sum_weights"]) for record in stored)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"its record is damaged ({type(error).__name__}: {error})") from error
    for other in others:
        if other.is_skimmed != first.is_skimmed:
            raise InputError("it joins skimmed shards with complete ones; list them apart")
        for name, value in vars(other).items():
            if name != "kappa_sums" and value != getattr(first, name):
                values = f"{getattr(first, name)} and {value}"
                raise InputError(
                    f"it joins shards that differ in {name}, {values}; list them apart"
                )
    sums = [shard.kappa_sums for shard in (first, *others) if shard.kappa_sums]
    total = [sum(terms) for terms in zip(*sums, strict=True)] if len(sums) == len(stored) else None
    return replace(first, kappa_sums=total), trials


def _require_one(values: Mapping[str, str], fault: str) -> None:
    examples = {value: location for location, value in values.items()}
    if len(examples) > 1:
        listing = "".join(f"\n  {location}: {value}" for value, location in examples.items())
        raise InputError(f"{fault}:{listing}")


def require_one_production(files: Mapping[str, Shard | None]) -> None:
    """Refuse a fileset that mixes detectors, or pilots with others. None marks a non-shard."""
    detectors = {location: shard.detector for location, shard in files.items() if shard}
    fault = "The fileset mixes detectors"
    if any(f"{name}-2" in detectors.values() for name in set(detectors.values())):
        fault += (
            ". Shards of release 0.7.0 or earlier have another shower and detector than today's. "
            "Analyse them alone, or simulate their processes again in a new folder"
        )
    _require_one(detectors, fault)
    _require_one(
        {name: "pilot" if shard and shard.pilot else "no pilot" for name, shard in files.items()},
        "The fileset mixes pilot events, which have tuned the simulation, with others",
    )


def require_one_slice(dataset: str, files: Mapping[str, Shard | None]) -> None:
    _require_one(
        {location: shard.slice for location, shard in files.items() if shard},
        f"Dataset {dataset} mixes slices. Each has its own cross section, so it needs its own "
        "dataset, as in the fileset that simulate writes",
    )
