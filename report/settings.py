"""How figures look. Nothing here changes a result."""

from __future__ import annotations

from dataclasses import field
from typing import Annotated, Literal

from pydantic import Field
from pydantic.dataclasses import dataclass

from ..common.ranges import CLOSED, Positive
from .mathtext import fault_of

_Words = Annotated[str, Field(max_length=60)]


@dataclass(frozen=True, config=CLOSED)
class FigureSettings:
    """The table [figures] of a config."""

    #: The style of mplhep that gives the fonts and the frame.
    style: Literal["ROOT", "ALICE", "ATLAS", "CMS", "LHCb"] = "ROOT"
    #: The name that stands in bold above each figure.
    experiment: _Words = ""
    #: The words after it, such as "Work in progress".
    label: _Words = ""
    #: The collision energy √s in TeV. By default it is that of the campaigns, or 14 for samples
    #: from `simulate`.
    energy_tev: Positive | None = None
    #: What figures call a process or a region, by its name. It may hold [LaTeX](plots.md#labels).
    labels: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        texts = {f"labels.{name}": text for name, text in self.labels.items()}
        for key, text in {"experiment": self.experiment, "label": self.label, **texts}.items():
            if fault := fault_of(text):
                raise ValueError(f"{key}: {fault}")
