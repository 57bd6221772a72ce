"""Several workspaces as one: their channels are joined, and nuisances of one name are shared."""

from __future__ import annotations

from collections.abc import Sequence

from ..errors import StatsError
from .documents import Spec

#: The name of the measurement in our workspaces whose observations are not data.
ASIMOV_MEASUREMENT = "background_only_asimov"


def choose_measurement(specs: Sequence[Spec], name: str | None) -> list[Spec]:
    """Of each workspace, the measurement of that name or its only one; with no name, its first."""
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


def combine(specs: Sequence[Spec], measurement: str | None) -> Spec:
    """Of valid workspaces. The channels stay in the order given, which patches rely on."""
    seen: set[str] = set()
    for spec in specs:
        channels = {channel["name"] for channel in spec["channels"]}
        for name in sorted(seen & channels):
            raise StatsError(
                f"more than one has a channel {name!r}; "
                "if these hold different events, name them apart with `pyhf rename`"
            )
        seen |= channels
    chosen = choose_measurement(specs, measurement)
    config = _joined_config([each["config"] for each in chosen])
    names = [measurement or " + ".join(sorted({each["name"] for each in chosen}))]
    # As after `pyhf combine`, this name goes on saying that some observations are not data.
    if any(each["name"] == ASIMOV_MEASUREMENT for spec in specs for each in spec["measurements"]):
        names.append(ASIMOV_MEASUREMENT)
    return {
        "channels": [channel for spec in specs for channel in spec["channels"]],
        "observations": [each for spec in specs for each in spec["observations"]],
        "measurements": [{"name": name, "config": config} for name in dict.fromkeys(names)],
        "version": specs[0]["version"],
    }
