"""What follows from a look at the files of CMS and of others' Delphes: refusals, and notes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...processors.cms.campaigns import Campaign, built_in
from ...processors.settings import CLEANING_DR
from ..errors import WorkflowError
from .campaigns import in_use, is_projected, without_effect
from .fileset import Dataset

if TYPE_CHECKING:
    from .survey import Survey

#: One for each file of a dataset that has events.
Facts = Sequence[Mapping[str, Any]]

_FEWEST_TWINS = 3
#: A card that cleans leaves almost none. One that does not has all electrons, and often all muons.
_LEAST_SHARE_OF_TWINS = 0.2


def has_leptons_among_jets(facts: Facts) -> bool:
    twins, leptons = (sum(f.get("leptons_among_jets", (0, 0))[i] for f in facts) for i in (0, 1))
    return twins >= max(_FEWEST_TWINS, _LEAST_SHARE_OF_TWINS * leptons)


def _total(facts: Facts, key: str) -> int:
    return sum(each.get(key, 0) for each in facts)


def require_data_of_their_campaigns(survey: Survey) -> None:
    by_campaign: dict[str, list[Mapping[str, Any]]] = defaultdict(list)
    masks = {}
    for dataset in survey.datasets:
        campaign = survey.recipe.campaigns.get(dataset.name)
        if campaign is None or dataset.kind != "data":
            continue
        facts, own = survey.of_files(dataset), campaign.rules.runs
        for run in {run for each in facts for run in each["runs"]}:
            if own and own[0] <= run <= own[1]:
                continue
            for name, table in built_in().items():
                if "runs" in table and table["runs"][0] <= run <= table["runs"][1]:
                    raise WorkflowError(
                        f"Dataset {dataset.name} has the campaign {campaign.name}, but its run "
                        f"{run} is of {name}. Change its campaign, or "
                        f"campaigns.{campaign.name}.runs."
                    )
        if campaign.mask:
            by_campaign[campaign.name] += facts
            masks[campaign.name] = campaign.rules.certified
    for name, files in by_campaign.items():
        if files and not _total(files, "certified"):
            runs = [run for each in files for run in each["runs"]]
            raise WorkflowError(
                f"{masks[name]} certifies none of the data of {name}, which are of the runs "
                f"{min(runs)} to {max(runs)}. Is it the list of another year?"
            )


def _of_rows(campaign: Campaign, facts: Facts) -> Iterator[str]:
    for row, named in campaign.flags.items():
        lacking = [set(each["lacks"][row]) for each in facts]
        partly = [own for own in lacking if own != set(named)]
        if named and len(partly) < len(lacking):
            yield (
                f"Files without any branch of the row {row} run without that row, which keeps all "
                "their events"
            )
        # A trigger path may exist in some runs only.
        joined = set.intersection if row == "trigger" else set.union
        if partly and (absent := joined(*partly)):
            yield f"The row {row} goes without {', '.join(sorted(absent))}, which files lack"


def _of_dataset(survey: Survey, dataset: Dataset) -> Iterator[str]:
    facts, campaign = survey.of_files(dataset), survey.recipe.campaigns.get(dataset.name)
    if not all(each["photons"] for each in facts):
        some = any(f.get("photons") for f in survey.facts.values())
        risk = ". Other files have them, so a classifier could tell the samples apart by that"
        yield f"The graphs lack photons, since files have none{risk if some else ''}"
    if has_leptons_among_jets(facts):
        yield (
            "The Delphes card has left leptons among the jets, so jets and photons within "
            f"ΔR = {CLEANING_DR:g} of a lepton are dropped; delphes.cleaning_dr changes that"
        )
    if campaign is None:
        if survey.recipe.campaigns:
            yield (
                "Without a campaign there is no trigger, filter or correction, and a dataset "
                "stands for all of the luminosity"
            )
        return
    yield from _of_rows(campaign, facts)
    if dataset.kind == "data" and facts:
        share = _total(facts, "certified") / _total(facts, "entries")
        yield (
            f"{share:.1%} of the recorded events are certified"
            if campaign.mask
            else f"Uncertified data are kept, since campaigns.{campaign.name}.certified is not set"
        )


def _of_luminosity(survey: Survey) -> Iterator[str]:
    config, used = survey.config, in_use(survey.datasets)
    given, luminosity = config.luminosities_fb, config.stats.luminosity_fb
    if is_projected(config):
        yield (
            f"The campaigns' {sum(given.values()):g} fb⁻¹ are scaled to {luminosity:g} fb⁻¹, in "
            "the same proportions."
        )
    for name in in_use([dataset for dataset in survey.datasets if dataset.kind == "data"]):
        yield (
            f"The data of {name} are taken to be {given.get(name, luminosity):g} fb⁻¹. That must "
            "be the luminosity of the certified blocks in the listed files."
        )
    covered: dict[str, set[str | None]] = defaultdict(set)
    for dataset in survey.datasets:
        coupling = dataset.metadata.kappa_lambda
        label = dataset.process + (f" (κλ = {coupling:g})" if coupling != 1 else "")
        covered[label].add(dataset.metadata.campaign)
    for label, own in covered.items():
        if None not in own and (missing := [name for name in used if name not in own]):
            share = sum(given[name] for name in used if name in own) / sum(given.values())
            yield (
                f"{label} has no dataset of {', '.join(missing)}, so it counts for only "
                f"{share:.1%} of the luminosity."
            )


def notes(survey: Survey) -> tuple[str, ...]:
    concerned = defaultdict(list)
    for dataset in survey.datasets:
        for sentence in _of_dataset(survey, dataset):
            concerned[sentence].append(dataset.name)
    of_files = (f"{', '.join(names)}: {sentence}." for sentence, names in concerned.items())
    unused = (
        f'[campaigns.{name}] has no effect, since no dataset\'s "campaign" chooses it.'
        for name in without_effect(survey.datasets, survey.config)
    )
    return (*of_files, *unused, *_of_luminosity(survey))
