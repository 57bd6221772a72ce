"""A dataset's metadata. Other tools' keys may stand beside ours, but not in their place."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, model_serializer, model_validator

_FB_PER_PB = 1000
#: By our key: a pattern for the other names that it goes by, as `_plain` writes them.
_SYNONYMS = {
    "xsec_fb": r"(xs|xsec(t|tion)?|crosssec(tion)?)([afpn]b)?",
    "full_xsec_fb": r"(full|total|inclusive)(xs|xsec(tion)?|crosssection)([afpn]b)?",
    "kappa_lambda": r"kappa|(k|kappa|κ)(l|lam|lambda|λ|3|hhh)|lambda(hhh)?|chhh",
    "sum_weights": r"sow|n?(gen)?(events?)?(sum(of)?|total)(gen|mc)?(events?)?(w|wgts?|weights?)"
    r"|(gen|mc)?weights?sum",
    "signal": r"issig(nal)?",
    "data": r"is(real)?data",
    "hypothesis": "",
    "process": "",
    "campaign": "",
}
#: Few datasets need them, so they are written out only where they are given.
_RARE = ("also_for", "production_mode", "gen_model", "gen_weights")
KEYS = {*_SYNONYMS, *_RARE, "xsec_pb"}
_OF_DATA = ("data", "process", "campaign")
#: Factors on the yield, which other tools apply and we do not.
_FACTOR = re.compile(
    r"(n+lo|qcd|ewk?)*k(fac(tor)?)?(n+lo|qcd|ewk?)*"
    r"|(gen(erator)?)?(filt(er)?|match(ing)?)?eff(iciency)?"
    r"|br|branching(ratio|fraction)?|(scale|norm)factor"
)

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Finite = Annotated[float, Field(allow_inf_nan=False)]
Name = Annotated[str, Field(min_length=1)]


def _plain(key: str) -> str:
    return re.sub(r"[\W_]", "", key.lower())


def _is_slip(written: str, ours: str) -> bool:
    """Whether one letter is missing, added, changed or moved."""
    # "date" is no slip for "data", nor the sum of squares, "sum_weights2", for the sum.
    if len(ours) < 5 or written == f"{ours}2" or abs(len(written) - len(ours)) > 1:
        return False
    first, second = ({w[:i] + w[i + 1 :] for i in range(len(w) + 1)} for w in (written, ours))
    return bool(first & second)


def meaning(key: str, synonyms: Mapping[str, str]) -> str | None:
    """Return the key of ours that this one plainly stands for."""
    written = _plain(key)
    for ours, pattern in synonyms.items():
        is_synonym = written and re.fullmatch(f"{_plain(ours)}|{pattern}", written)
        if is_synonym or _is_slip(written, _plain(ours)):
            return ours
    return None


def _changes_the_yield(key: str, value: Any) -> bool:
    # PocketCoffea writes its numbers as text.
    return bool(_FACTOR.fullmatch(_plain(key))) and not re.fullmatch(r"1(\.0*)?|None", str(value))


def _misleading_keys(values: Mapping[str, Any]) -> Iterator[str]:
    is_data = values.get("data") is True
    for key, value in values.items():
        ours = meaning(key, _SYNONYMS)
        if ours and key != ours and values.get(ours) is None and (ours in _OF_DATA or not is_data):
            in_pb = " or xsec_pb" if ours == "xsec_fb" else ""
            yield f"{key} is not read; did you mean {ours}{in_pb}?"
        elif is_data:
            continue
        elif _plain(key) == "ismc" and str(value).lower() in ("false", "0"):
            yield f'{key} is not read; for recorded data, set "data": true'
        elif _changes_the_yield(key, value):
            yield f"{key} = {value} is not applied; multiply the cross section by it, and remove it"


def _in_femtobarns(values: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(values)
    if (picobarns := result.pop("xsec_pb", None)) is not None:
        if type(picobarns) not in (int, float) or not 0 < picobarns < 1e300:
            raise ValueError(f"xsec_pb must be a positive number, not {picobarns!r}")
        stated = result.get("xsec_fb")
        if stated is None:
            result["xsec_fb"] = picobarns * _FB_PER_PB
        elif type(stated) in (int, float) and not math.isclose(stated, picobarns * _FB_PER_PB):
            raise ValueError(f"xsec_fb = {stated} and xsec_pb = {picobarns} disagree")
    return result


class Metadata(BaseModel, frozen=True, strict=True):
    xsec_fb: Positive | None = None
    full_xsec_fb: Positive | None = None
    signal: bool = False
    data: bool = False
    process: Name | None = None
    sum_weights: Positive | None = None
    kappa_lambda: Finite = 1.0
    hypothesis: Name | None = None
    parameters: dict[str, Finite] | None = None
    #: Chooses the NanoAOD settings.
    campaign: Name | None = None
    #: Other campaigns, without a dataset of their own, whose luminosity it stands for too.
    also_for: list[Name] | None = None
    #: Of a signal: processes that share it are decays of one production.
    production_mode: Name | None = None
    #: Of NanoAOD with several signal points: the one to take.
    gen_model: Name | None = None
    #: Of NanoAOD: "signs" counts each event as ±1, and "stored" accepts any weights.
    gen_weights: Literal["signs", "stored"] | None = None
    #: PocketCoffea's `isSkim`.
    is_skim: bool = Field(False, exclude=True)
    #: The Analysis Grand Challenge lists a process once for each of these. They must not be added.
    variation: Any = Field(None, exclude=True)

    @model_serializer(mode="wrap")
    def _without_unused_keys(self, dump: Any) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if value or key not in _RARE}

    @model_validator(mode="before")
    @classmethod
    def _in_our_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        values = _in_femtobarns(values)
        if faults := list(_misleading_keys(values)):
            raise ValueError("; ".join(faults))
        if type(values.get("campaign")) is int:
            values["campaign"] = str(values["campaign"])
        if (others := values.get("also_for")) is not None:
            others = others if isinstance(others, list) else [others]
            values["also_for"] = [str(name) if type(name) is int else name for name in others]
        if isinstance(point := values.get("gen_model"), str):
            values["gen_model"] = point.removeprefix("GenModel_")
        values["is_skim"] = str(values.get("isSkim")).lower() == "true"
        if not values.get("signal"):
            values.pop("parameters", None)  # another tool's
        return values

    @model_validator(mode="after")
    def _is_data_or_simulation(self) -> Metadata:
        if self.data and (self.xsec_fb or self.signal):
            raise ValueError("data can have neither xsec_fb nor signal")
        if not self.data and self.xsec_fb is None:
            raise ValueError('xsec_fb is missing (for recorded data, set "data": true)')
        if self.hypothesis and not self.signal:
            raise ValueError('only a dataset with "signal": true can have a hypothesis')
        if self.also_for and (self.data or not self.campaign):
            raise ValueError("only simulation with a campaign can have also_for")
        return self

    @property
    def campaigns(self) -> list[str]:
        """The campaigns whose luminosity the dataset stands for, if it has any."""
        return sorted({self.campaign, *(self.also_for or ())}) if self.campaign else []
