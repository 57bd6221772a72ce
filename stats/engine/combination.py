"""Several workspaces as one: their channels are joined, and nuisances of one name are shared."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from ..errors import StatsError
from .datacard.document import CARDS
from .documents import Spec

#: The name of the measurement in our workspaces whose observations are not data.
ASIMOV_MEASUREMENT = "background_only_asimov"
#: The same where control regions hold data, and the other channels what their fit expects.
BLIND_MEASUREMENT = "asimov_from_control_regions"


def choose_measurement(specs: Sequence[Spec], name: str | None) -> list[Spec]:
    """Take each workspace's measurement of that name or its only one; with no name, its first."""
    if name is None:
        return [spec["measurements"][0] for spec in specs]
    offered = [spec["measurements"] for spec in specs]
    named = [[each for each in own if each["name"] == name] for own in offered]
    for own, found in zip(offered, named, strict=True):
        if len(found) > 1:
            raise StatsError(f"there are {len(found)} measurements named {name!r}")
        if not found and (len(own) > 1 or not any(named)):
            names = ", ".join(repr(each["name"]) for each in own)
            raise StatsError(f"there is no measurement {name!r}, only {names}")
    return [(found or own)[0] for own, found in zip(offered, named, strict=True)]


def _joined_config(configs: Sequence[Spec]) -> Spec:
    pois = sorted({config["poi"] for config in configs} - {""}) or [""]
    if len(pois) > 1:
        raise StatsError(
            f"their parameters of interest differ ({', '.join(map(repr, pois))}); "
            "give them one name with `pyhf rename`"
        )
    parameters: dict[str, Spec] = {}
    # A limit takes no notice of the POI's own settings.
    for entry in (e for config in configs for e in config["parameters"] if e["name"] != pois[0]):
        for key, value in entry.items():
            if (other := parameters.setdefault(entry["name"], {}).setdefault(key, value)) != value:
                raise StatsError(
                    f"they share the parameter {entry['name']!r}, "
                    f"but set its {key!r} to {other} and to {value}"
                )
    return {"poi": pois[0], "parameters": list(parameters.values())}


def channel_names(spec: Spec) -> list[str]:
    """The names of a workspace's own channels, and of those of its datacards."""
    parts = [spec, *spec.get(CARDS, [])]
    return [channel["name"] for part in parts for channel in part.get("channels", [])]


def combine(specs: Sequence[Spec], measurement: str | None) -> Spec:
    """Valid workspaces and datacards as one. Patches rely on the channels keeping their order."""
    cards = [card for spec in specs for card in spec.get(CARDS, [])]
    for name, count in Counter(name for spec in specs for name in channel_names(spec)).items():
        if count > 1:
            way_on = "with `pyhf rename`"
            if cards:
                way_on = "as in --workspace LABEL=CARD.txt; if they differ in mass, use scan"
            raise StatsError(
                f"more than one has a channel {name!r}; "
                f"if these hold different events, name them apart {way_on}"
            )
    workspaces = [spec for spec in specs if "channels" in spec]
    joined = _joined_workspaces(workspaces, measurement) if workspaces else {}
    return joined | ({CARDS: cards} if cards else {})


def _joined_workspaces(specs: Sequence[Spec], measurement: str | None) -> Spec:
    chosen = choose_measurement(specs, measurement)
    config = _joined_config([each["config"] for each in chosen])
    names = [measurement or " + ".join(sorted({each["name"] for each in chosen}))]
    # As after `pyhf combine`, these names go on saying that some observations are not data.
    given = {each["name"] for spec in specs for each in spec["measurements"]}
    names += sorted(given & {ASIMOV_MEASUREMENT, BLIND_MEASUREMENT})
    return {
        "channels": [channel for spec in specs for channel in spec["channels"]],
        "observations": [each for spec in specs for each in spec["observations"]],
        "measurements": [{"name": name, "config": config} for name in dict.fromkeys(names)],
        "version": specs[0]["version"],
    }
