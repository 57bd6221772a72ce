"""The campaigns of a fileset, and the part of the luminosity that each dataset stands for."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...processors.cms import files
from ...processors.cms.campaigns import ALL, Campaign, campaign_of, names
from ..errors import WorkflowError
from .config import Config
from .fileset import Dataset


def in_use(datasets: Sequence[Dataset]) -> list[str]:
    return sorted({name for dataset in datasets if (name := dataset.metadata.campaign)})


def campaigns_covered(datasets: Iterable[Dataset]) -> list[str]:
    """Return the campaigns whose luminosity any of these datasets stands for."""
    return sorted({name for dataset in datasets for name in dataset.metadata.campaigns})


def by_campaign(
    datasets: Sequence[Dataset], values: Mapping[str, float], run: Sequence[Dataset]
) -> dict[str | None, float]:
    """Add up one process' values by dataset. A dataset without a campaign counts in each."""
    covered: Sequence[str | None] = campaigns_covered(datasets) or campaigns_covered(run) or [None]
    return {
        name: sum(values[d.name] for d in datasets if name in (d.metadata.campaigns or covered))
        for name in covered
    }


def without_effect(datasets: Sequence[Dataset], config: Config) -> list[str]:
    """Return the tables of the config's [campaigns] that no dataset takes."""
    used = in_use(datasets)
    # Those of [nanoaod] stand there too, and they do hold without a campaign.
    shared = config.campaigns.get(ALL, {}).items() if not used else ()
    is_lost = any(vars(config.nanoaod).get(key) != value for key, value in shared)
    return [name for name in config.campaigns if (is_lost if name == ALL else name not in used)]


def campaigns_of(datasets: Sequence[Dataset], config: Config) -> dict[str, Campaign]:
    """Return the campaign of each dataset that has one, with the files that it needs."""
    changes, loaded, found = config.campaign_changes, dict[tuple[str, bool], Campaign](), {}
    for dataset in datasets:
        if (name := dataset.metadata.campaign) is None:
            continue
        if name not in names(changes):
            raise WorkflowError(
                f"Dataset {dataset.name} has the campaign {name}, but there are only "
                f"{', '.join(sorted(names(changes)))}. A config's [campaigns] can add one."
            )
        if (key := (name, dataset.kind == "data")) not in loaded:
            with_files = files.for_data if dataset.kind == "data" else files.for_simulation
            loaded[key] = with_files(campaign_of(name, changes), Path(config.folder))
        found[dataset.name] = loaded[key]
    return found


def is_projected(config: Config) -> bool:
    """Whether the run is at another luminosity than its campaigns have together."""
    total = sum(config.luminosities_fb.values())
    return bool(total) and not math.isclose(total, config.stats.luminosity_fb, rel_tol=1e-9)


def _require_whole_backgrounds(datasets: Sequence[Dataset]) -> None:
    backgrounds, faults = [d for d in datasets if d.kind == "background"], []
    for process in dict.fromkeys(dataset.process for dataset in backgrounds):
        own = campaigns_covered(d for d in backgrounds if d.process == process)
        if own and (missing := [name for name in campaigns_covered(datasets) if name not in own]):
            faults.append(f"\n  {process} has no dataset of {', '.join(missing)}")
            example = missing[0]
    if faults:
        raise WorkflowError(
            f"Backgrounds would be counted for only a part of the luminosity:{''.join(faults)}\n"
            'Add those datasets, and give all of one background the same "process". Or let another '
            f'campaign\'s dataset stand in, with "also_for": ["{example}"] in its metadata.'
        )


def luminosity_shares(datasets: Sequence[Dataset], config: Config) -> dict[str, float]:
    """Return each dataset's share of the luminosity, which without a campaign is all of it."""
    used, given = campaigns_covered(datasets), config.luminosities_fb
    if (missing := [name for name in used if name not in given]) and (given or len(used) > 1):
        raise WorkflowError(
            f"The fileset has the campaigns {', '.join(used)}. Give each its luminosity in the "
            f"config's [luminosities_fb], which lacks {', '.join(missing)}."
        )
    if unused := [name for name in given if name not in used]:
        raise WorkflowError(
            f"[luminosities_fb] has {', '.join(unused)}, but no dataset has that campaign, so the "
            "luminosity would be too large. Remove it, or add its datasets."
        )
    total = sum(given.values())
    if is_projected(config) and any(dataset.kind == "data" for dataset in datasets):
        raise WorkflowError(
            f"The luminosity is set to {config.stats.luminosity_fb:g} fb⁻¹, but the data have the "
            f"{total:g} fb⁻¹ of [luminosities_fb]. Remove luminosity_fb and --luminosity, or "
            "the data."
        )
    _require_whole_backgrounds(datasets)
    return {
        d.name: sum(given[name] for name in own) / total if given and own else 1.0
        for d in datasets
        for own in [d.metadata.campaigns]
    }


def _why_data_fall_short(datasets: Sequence[Dataset], config: Config) -> str | None:
    """Say how the data may not cover all of the luminosity, or return None."""
    used = campaigns_covered(datasets)
    recorded = {d.metadata.campaign for d in datasets if d.kind == "data"}
    if not used:
        return None
    if None in recorded:
        return 'To unblind, the data need a "campaign", as the simulation has one.'
    if bare := [name for name in used if name not in recorded]:
        return f"The campaign {bare[0]} has no data to unblind."
    if not config.luminosities_fb and config.stats.luminosity_fb == Config().stats.luminosity_fb:
        return (
            f"To unblind, give the luminosity of the data of {used[0]} in the config's "
            f"[luminosities_fb]. It is not the default, {config.stats.luminosity_fb:g} fb⁻¹."
        )
    return None


def require_whole_campaigns(datasets: Sequence[Dataset], config: Config) -> None:
    """Refuse a fit to data that do not cover all of the luminosity."""
    if config.stats.unblind and (fault := _why_data_fall_short(datasets, config)):
        raise WorkflowError(fault)


def unfitted_controls_note(datasets: Sequence[Dataset], config: Config) -> str | None:
    """Say why a blind analysis must not fit its control regions' data, or return None."""
    is_wanted = config.stats.fit_control_regions and any(d.kind == "data" for d in datasets)
    if is_wanted and (fault := _why_data_fall_short(datasets, config)):
        return f"The control regions' data are not fitted, as they could not be unblinded. {fault}"
    return None


def record_of(campaigns: Sequence[Campaign]) -> dict[str, Any]:
    """Return the settings in force and digests of the files' contents, for results.json."""
    record: dict[str, Any] = {}
    for each in campaigns:
        objects = {"objects": each.objects, "objects_v15": each.objects_v15}
        own = record.setdefault(each.name, {k: v and asdict(v) for k, v in objects.items()})
        own |= {"triggers": each.rules.triggers, "filters": each.rules.filters}
        contents = {key: payload.compressed for key, payload in each.payloads.items()}
        contents |= {each.rules.certified: each.mask} if each.mask else {}
        own.setdefault("files", {}).update({key: c.fingerprint for key, c in contents.items()})
    return record
