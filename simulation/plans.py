"""A plan lists the shards of a sample before they are made, so that no result can steer them."""

from __future__ import annotations

import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, PositiveInt, ValidationError

from ..common.documents import explain, read_document
from .definitions import Process, Sampling, load_process
from .errors import SimulationError
from .shard_job import MAX_SHARDS, Recipe, ShardJob

BUILT_IN = Path(__file__).parent / "plans"
_MAX_MEGABYTES = 1


class _Entry(Sampling, frozen=True):
    """How many shards a slice gets, and those of its sampling settings that differ."""

    shards: PositiveInt = 1


class _Document(BaseModel, frozen=True, extra="forbid"):
    format: Literal[1] = 1
    detector: str
    first_number: int = Field(default=0, ge=0, lt=MAX_SHARDS)
    #: By process, then by slice.
    processes: Annotated[dict[str, dict[str, _Entry]], Field(min_length=1)]


@dataclass(frozen=True)
class Plan:
    """A detector, and for each slice of some processes the numbers of its shards."""

    detector: str
    #: Their slices have the plan's sampling settings.
    processes: tuple[Process, ...]
    #: By the names of a process and of its slice.
    numbers: dict[tuple[str, str], range]

    def only(self, names: Sequence[str]) -> tuple[Process, ...]:
        """Return the processes of these names, or all of them if none is named."""
        known = {process.name: process for process in self.processes}
        if unknown := [name for name in names if name not in known]:
            raise SimulationError(f"The plan has no {unknown[0]}, but {', '.join(known)}.")
        return tuple(known[name] for name in dict.fromkeys(names or known))

    def jobs(self, process: Process, recipe: Recipe) -> Iterator[ShardJob]:
        """Yield a process' shards slice by slice, since MadGraph must first integrate each one."""
        for piece in process.slices:
            for number in self.numbers[process.name, piece.name]:
                yield ShardJob(process, piece, number, piece.events, recipe)


def _beside(plan: Path, name: str, suffix: str) -> str:
    return str(plan.parent / Path(name).expanduser()) if name.endswith(suffix) else name


def _plan_of(document: _Document, path: Path) -> Plan:
    processes, numbers = [], {}
    detector = _beside(path, document.detector, ".tcl")
    for name, entries in document.processes.items():
        process = load_process(_beside(path, name, ".toml"), detector)
        names = [piece.name for piece in process.slices]
        if set(entries) != set(names):
            raise SimulationError(f"{path}: {name} needs one line for each of {', '.join(names)}")
        slices = []
        for piece in process.slices:
            changes = entries[piece.name].model_dump(exclude_unset=True)
            end = document.first_number + changes.pop("shards", 1)
            if end > MAX_SHARDS:
                raise SimulationError(f"{path}: {name} goes past shard number {MAX_SHARDS - 1}")
            numbers[process.name, piece.name] = range(document.first_number, end)
            slices.append(piece.model_copy(update=changes))
        processes.append(process.model_copy(update={"slices": tuple(slices)}))
    return Plan(detector, tuple(processes), numbers)


def built_in_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def load_plan(name: str) -> Plan:
    """Load a built-in plan by name, or a user's own by the path of its TOML file."""
    path = Path(name).expanduser() if name.endswith(".toml") else BUILT_IN / f"{name}.toml"
    if not path.is_file():
        known = ", ".join(built_in_names())
        raise SimulationError(f"No plan {name}: give one of {known}, or a .toml file.")
    try:
        return _plan_of(_Document(**read_document(path, tomllib.loads, _MAX_MEGABYTES)), path)
    except ValidationError as error:
        raise SimulationError(f"{path}: {explain(error)}") from error
