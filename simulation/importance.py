"""The stored form of a fitted importance: one small network for each stage of the sampler."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, FiniteFloat, ValidationError, model_validator

from .errors import SimulationError

BUNDLED = Path(__file__).parent / "importances"
#: As in native/importance.h and native/features.h.
STAGES, FEATURES = 5, 58
_MAX_BYTES = 2**24


class Layer(BaseModel, frozen=True):
    #: By input, then by output.
    weights: list[list[FiniteFloat]]
    biases: list[FiniteFloat]


class Importance(BaseModel, frozen=True):
    format: Literal[2] = 2
    #: For each stage, layers with a ReLU between them. They give a logarithm.
    stages: list[list[Layer]] = Field(min_length=STAGES, max_length=STAGES)

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, stored: Any) -> Any:
        match stored:
            case {"format": 1, "stages": [decays, *later]}:
                # It has no network for the first emission. That of the decays comes nearest.
                return {"format": 2, "stages": [decays, decays, *later]}
        return stored

    @model_validator(mode="after")
    def _layers_fit_together(self) -> Importance:
        for layers in self.stages:
            widths = [FEATURES, *(len(layer.biases) for layer in layers)]
            if widths[-1] != 1 or any(
                list(map(len, layer.weights)) != [len(layer.biases)] * inputs
                for layer, inputs in zip(layers, widths, strict=False)
            ):
                raise ValueError("its layers do not fit together")
        return self

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.native_text().encode()).hexdigest()[:12]

    def native_text(self) -> str:
        """What native/importance.h reads."""
        numbers: list[float] = []
        for layers in self.stages:
            numbers.append(len(layers))
            for layer in layers:
                numbers += [len(layer.weights), len(layer.biases)]
                numbers += [number for row in (*layer.weights, layer.biases) for number in row]
        return " ".join(map(str, numbers)) + "\n"


def bundled_importance(detector: str) -> Path:
    """Return the file of the importance that was fitted for this detector, or the nearest one."""
    return BUNDLED / ("paper.json" if detector == "paper" else "hl-lhc.json")


def load_importance(path: Path) -> Importance:
    if path.stat().st_size > _MAX_BYTES:
        raise SimulationError(f"{path}: it is larger than the limit of {_MAX_BYTES >> 20} MB")
    try:
        return Importance.model_validate_json(path.read_bytes())
    except ValidationError as error:
        fault = error.errors()[0]
        cause = f"{'.'.join(map(str, fault['loc']))} {fault['msg']}".strip()
        raise SimulationError(f"{path} is not an importance from `refit`: {cause}") from error
