"""Process definitions: one TOML file each, described in docs/simulation.md."""

from __future__ import annotations

import math
import tomllib
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    Field,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from ..common.documents import explain, read_document
from .constants import BRANCHING
from .errors import SimulationError

BUILT_IN = Path(__file__).parent / "processes"
_MAX_MEGABYTES = 1

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_]+$")]
Variable = Literal[
    "pt_l1", "pt_l2", "eta_l", "dr_ll", "m_ll", "pt_j2", "dr_jj", "m_jj", "pt_first", "m_all",
    "m_others", "pt_others",
]  # fmt: skip
Cuts = dict[Variable, tuple[float, float]]
_BY_DETECTOR: TypeAdapter[Any] = TypeAdapter(dict[Literal["paper", "hl-lhc"], dict[str, Any]])
_PYTHIA_LINES = TypeAdapter(tuple[str, ...])


class Sampling(BaseModel, frozen=True, extra="forbid"):
    """The settings that change a sample's precision and cost, but not what it converges to."""

    events: PositiveInt = 1000
    copies: PositiveInt = 1
    density: float = Field(default=1.0, ge=0)
    flat: PositiveInt = 300
    passes: float = Field(default=1.0, ge=1, le=16)
    #: The events of least importance are stored this many times less often.
    thinning: float = Field(default=1.0, ge=1, le=1000)
    #: MadGraph favours events whose leptons, neutrinos and photons together have more pT.
    bias_pt: float | None = Field(default=None, ge=10, le=2000)


class Slice(Sampling, frozen=True):
    """The phase space inside `cuts` that no earlier slice of the same matrix element holds."""

    name: Name
    generate: tuple[str, ...] = ()
    run_card: dict[str, float] = {}
    cuts: Cuts = {}
    pythia: tuple[str, ...] = ()


class Process(BaseModel, frozen=True, extra="forbid"):
    name: Name
    model: str = "sm-no_masses"
    generate: tuple[str, ...] = ()
    run_card: dict[str, float] = {}
    pythia: tuple[str, ...] = ()
    total_fb: PositiveFloat | None = None
    k_factor: PositiveFloat | None = None
    forced_decays: tuple[str, ...] = ()
    decay_orderings: PositiveInt = 1
    signal: bool = False
    hypothesis: str | None = None
    production_mode: str | None = None
    parameters: dict[str, float] = {}
    kappa_lambda: float = 1.0
    #: Pairs of m_hh and a factor on the events there, with straight lines between them.
    m_hh_factors: tuple[tuple[PositiveFloat, PositiveFloat], ...] = ()
    #: The most jets and electrons of one event that pass for photons.
    fake_photons: int = Field(default=0, ge=0, le=2)
    #: Its shards favour two tagged jets with two photons by a plain rule, and hold no tracks.
    photon_pairs: bool = False
    slices: tuple[Slice, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _is_consistent(self) -> Process:
        if (self.total_fb is None) == (self.k_factor is None):
            raise ValueError("give either total_fb or k_factor")
        if unknown := set(self.forced_decays) - set(BRANCHING):
            raise ValueError(f"unknown decay {min(unknown)}; known are {', '.join(BRANCHING)}")
        if len({piece.name for piece in self.slices}) < len(self.slices):
            raise ValueError("two slices have the same name")
        if not all(map(self.matrix_element, self.slices)):
            raise ValueError("`generate` is missing")
        last_slices = {self._phase_space(piece): piece for piece in self.slices}
        if any(piece.cuts for piece in last_slices.values()):
            raise ValueError("a matrix element's last slice takes no cuts, so that nothing is lost")
        if self.kappa_lambda == 0:
            raise ValueError("kappa_lambda = 0 cannot be generated; take a small value")
        if self.m_hh_factors and not all(map(self.makes_higgs_pairs, self.slices)):
            raise ValueError("m_hh_factors need a signal whose matrix element makes h h")
        if any(low[0] >= high[0] for low, high in pairwise(self.m_hh_factors)):
            raise ValueError("the masses of m_hh_factors must rise")
        return self

    @property
    def branching(self) -> float:
        return self.decay_orderings * math.prod(BRANCHING[decay] for decay in self.forced_decays)

    def matrix_element(self, piece: Slice) -> tuple[str, ...]:
        return piece.generate or self.generate

    def makes_higgs_pairs(self, piece: Slice) -> bool:
        return self.signal and "h h" in self.matrix_element(piece)[0]

    def run_settings(self, piece: Slice) -> dict[str, float]:
        return self.run_card | piece.run_card

    def _phase_space(self, piece: Slice) -> tuple[object, ...]:
        return self.matrix_element(piece), *sorted(self.run_settings(piece).items())

    def cuts_before(self, piece: Slice) -> list[Cuts]:
        earlier = takewhile(lambda other: other.name != piece.name, self.slices)
        return [e.cuts for e in earlier if self._phase_space(e) == self._phase_space(piece)]

    def physics(self, piece: Slice) -> tuple[object, ...]:
        """Return all that decides what a slice's shards converge to."""
        shared = self.model_dump(exclude={"slices", "hypothesis", "parameters"})
        return shared, self._phase_space(piece), piece.cuts, self.cuts_before(piece), piece.pythia


#: What the paper simulates, and what the other detectors get by default.
PAPER_PROCESSES = ("hh", "tt", "tw", "llbj", "tth", "tautaubb", "ttv", "jjllvv")
ALL_PROCESSES = (*PAPER_PROCESSES, "hh_tautau", "hh_zz", "bbh", "zh", "zz", "llj")


def built_in_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def load_process(name: str, detector: str = "") -> Process:
    """Load a built-in process by name, or a user's own by the path of its TOML file.

    The file's table `[on.DETECTOR]` replaces its other keys where that detector is named.
    """
    path = Path(name).expanduser() if name.endswith(".toml") else BUILT_IN / f"{name}.toml"
    if not path.is_file():
        known = ", ".join(built_in_names())
        raise SimulationError(f"No process {name}: give one of {known}, or a .toml file.")
    try:
        written = read_document(path, tomllib.loads, _MAX_MEGABYTES)
        written |= _BY_DETECTOR.validate_python(written.pop("on", {})).get(detector, {})
        base = written.pop("like", None)
        if base not in (None, *built_in_names()):
            raise ValueError(f"`like` must name a built-in process, not {base}")
        inherited = load_process(base, detector).model_dump() if base else {}
        more = _PYTHIA_LINES.validate_python(written.pop("more_pythia", ()))
        process = Process(**{**inherited, "name": path.stem, **written})
        return process.model_copy(update={"pythia": (*process.pythia, *more)})
    except ValidationError as error:
        raise SimulationError(f"{path}: {explain(error)}") from error
    except ValueError as error:
        raise SimulationError(f"{path}: {error}") from error
