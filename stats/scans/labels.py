"""A label in words and a group for each parameter of a workspace."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ..engine.datacard.building import MC_PREFIX
from ..engine.datacard.document import CARDS
from ..engine.documents import Spec

MC, FREE, OTHER = "MC statistics", "Free factors", "Other"
_BETA, _DETECTOR, _THEORY = "Background uncertainty β", "Detector", "Cross sections"
_FROM_DATA = "Backgrounds from data"
_MAX_PREFIX_GROUPS = 8
#: The names that our own model gives, with their label and group.
_KNOWN = (
    ("beta_normalisation", "β, all background", _BETA),
    ("beta_extrapolation", "β, above the working point", _BETA),
    (r"beta_(.+)_(\d+)", r"β, \1 bin \2", _BETA),
    ("extrapolation_(.+)", r"β, \1 outside its control region", _BETA),
    ("xsec_(.+)_shower", r"Shower of \1, above the working point", _THEORY),
    ("colour_model", "Colour model", _THEORY),
    ("xsec_(.+)_slope", r"Slope of \1 with the score", _THEORY),
    ("xsec_assumed_(.+)_(above|below)", r"Assumed \1, \2 the working point", "Assumed backgrounds"),
    ("shower_(isr|fsr|hard|quark_pair)", r"Shower, \1", _THEORY),
    ("(.+)_interference", r"Interference of \1", _THEORY),
    ("xsec_(.+)", r"Cross section of \1", _THEORY),
    ("estimate_(.+)_ratio", r"Statistics of the ratio for \1", _FROM_DATA),
    ("estimate_(.+)", r"Estimate of \1", _FROM_DATA),
    ("continuum_(size|slope)_(.+)", r"Continuum in \2, \1", _FROM_DATA),
    ("spurious_signal_(.+)", r"Spurious signal in \1", _FROM_DATA),
    ("signal_theory", "Signal cross section", _THEORY),
    ("[Ll]umi(nosity)?", "Luminosity", "Luminosity"),
    ("jes", "Jet energy scale", _DETECTOR),
    ("jmr", "Jet mass resolution", _DETECTOR),
    ("jer", "Jet energy resolution", _DETECTOR),
    ("met_resolution", "MET resolution", _DETECTOR),
    ("btag", "b tagging", _DETECTOR),
    ("mistag", "Mistags", _DETECTOR),
)


@dataclass(frozen=True)
class Meaning:
    label: str
    group: str


@dataclass(frozen=True)
class _Use:
    """One use of a modifier, by one sample in one channel."""

    kind: str
    channel: str
    sample: str
    bins: int
    is_signal: bool


def is_signal(sample: Spec, poi: str) -> bool:
    return any(modifier["name"] == poi for modifier in sample["modifiers"])


def samples_in(spec: Spec, poi: str) -> dict[str, dict[str, bool]]:
    """Tell, for each channel, whether each of its samples is a signal."""
    samples = {
        channel["name"]: {each["name"]: is_signal(each, poi) for each in channel["samples"]}
        for channel in spec.get("channels", [])
    }
    for channel in (each for card in spec.get(CARDS, []) for each in card["channels"]):
        samples[channel["name"]] = {
            each["name"]: each["is_signal"] for each in channel["processes"]
        }
    return samples


def _of_one_bin(name: str, index: int, uses: Sequence[_Use]) -> Meaning:
    kind, sizes = uses[0].kind, {use.channel: use.bins for use in uses}
    if kind == "shapefactor":
        return Meaning(f"Free factor {name}, bin {index}", FREE)
    place = f"{uses[0].channel} bin {index}" if len(sizes) == 1 else f"{name}[{index}]"
    if kind == "shapesys" and not name.rpartition(":")[2].startswith("mc_"):
        return Meaning(f"Bin error of {uses[0].sample}, {place}", "Bin-by-bin errors")
    signal = {use.is_signal for use in uses}
    what = (
        "MC error" if len(signal) > 1 else f"{'Signal' if signal.pop() else 'Background'} MC error"
    )
    return Meaning(f"{what}, {place}", MC)


def _of_all_bins(name: str, kinds: Collection[str]) -> Meaning | None:
    if "normfactor" in kinds:
        return Meaning(f"Free factor {name}", FREE)
    for pattern, label, group in _KNOWN:
        if match := re.fullmatch(pattern, name):
            return Meaning(match.expand(label), group)
    # In a combination, the nuisance of one analysis starts with its name.
    analysis, _, own = name.partition(":")
    if own and (meaning := _of_all_bins(own, kinds)):
        return replace(meaning, label=f"{analysis}: {meaning.label}")
    return None


def meanings_of(spec: Spec, names: Sequence[str], poi: str) -> list[Meaning]:
    """One for each name. Unknown names are grouped by their first word, as in `JET_JER`."""
    uses = defaultdict(list)
    for channel in spec.get("channels", []):
        for sample in channel["samples"]:
            where = channel["name"], sample["name"], len(sample["data"]), is_signal(sample, poi)
            for modifier in sample["modifiers"]:
                uses[modifier["name"]].append(_Use(modifier["type"], *where))
    kinds = {name: {use.kind for use in own} for name, own in uses.items()}
    groups: dict[str, str] = {}
    for card in spec.get(CARDS, []):
        for name, parameter in card["parameters"].items():
            kinds.setdefault(name, {"normfactor"} if parameter["constraint"] == "none" else set())
        groups = {name: group for group, own in card["groups"].items() for name in own} | groups

    meanings: dict[str, Meaning] = {}
    unknown = {}
    for name in names:
        if name == poi:
            meanings[name] = Meaning("μ", FREE)
        elif name in groups:
            meanings[name] = Meaning(name, groups[name])
        elif name not in kinds and name.startswith(MC_PREFIX):
            place = re.sub(r"_bin(\d+)_?", r" bin \1 ", name.removeprefix(MC_PREFIX))
            meanings[name] = Meaning(f"MC error, {place.strip()}", MC)
        elif name not in kinds and name.endswith("]"):
            stem, _, index = name.removesuffix("]").rpartition("[")
            meanings[name] = _of_one_bin(stem, int(index), uses[stem])
        elif meaning := _of_all_bins(name, kinds.get(name, {"normfactor"})):
            meanings[name] = meaning
        else:
            label = name.removeprefix("alpha_") or name
            unknown[name] = Meaning(label, re.split(r"[_\s]", label)[0])
    counted = Counter(meaning.group for meaning in unknown.values() if meaning.group)
    shared = {word for word, count in counted.most_common(_MAX_PREFIX_GROUPS) if count > 1}
    for name, meaning in unknown.items():
        meanings[name] = replace(
            meaning, group=f"{meaning.group}…" if meaning.group in shared else OTHER
        )
    return [meanings[name] for name in names]
