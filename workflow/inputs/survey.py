"""Opens every file before any event is selected, and refuses what would give a wrong number."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...processors.cms.campaigns import Campaign, built_in
from ...processors.definition.items import Weight
from ...processors.files import LEAST_SHARE_OF_TWINS, FileFacts, InputFile
from ...processors.readers.generated import Generated
from ...processors.readers.shards import Shard, require_one_production, require_one_slice
from ...processors.settings import CLEANING_DR, SelectionSettings
from ...processors.states.bbll import skims
from ...processors.states.bbll.coverage import gaps, track_gaps
from ..errors import WorkflowError
from ..execution.cache import code_digest, digest
from ..execution.executors import Executor
from .campaigns import luminosity_shares, without_effect
from .config import Config
from .fileset import Dataset, Source, Steps
from .generated import sums_of_weights
from .generator_weights import acceptance_scales, lacking_notes, members_of
from .recipe import RunRecipe

#: A period's streams begin a little before its first certified run, and end after its last.
_NEAR_RUNS = 3000
#: Pseudo-data have lower numbers.
_FIRST_REAL_RUN = 100_000
_FEWEST_TWINS = 3


@dataclass(frozen=True)
class Survey:
    """What is known of the files before any event is read."""

    datasets: Sequence[Dataset]
    recipe: RunRecipe
    folder: Path
    #: Only the files that could be opened have them.
    facts: Mapping[Source, FileFacts]
    skipped: Mapping[str, str]

    @property
    def config(self) -> Config:
        return self.recipe.config

    @property
    def key(self) -> str:
        chunk_size = self.config.input.chunk_size
        campaigns = self.config.luminosities_fb, without_effect(self.datasets, self.config)
        files, stats = (self.datasets, list(self.facts.values()), self.skipped), self.config.stats
        # A background from data is a difference, whose weights hold these.
        sizes = stats.luminosity_fb, stats.uncertainties
        return digest(
            *files, chunk_size, campaigns, *(sizes if self.recipe.definition.estimates else ())
        )

    @property
    def shares(self) -> dict[str, float]:
        """The part of the luminosity that each dataset stands for, by its name."""
        return luminosity_shares(self.datasets, self.config)

    def of_files(self, dataset: Dataset) -> list[FileFacts]:
        """Return the facts of the dataset's files that have events."""
        return [facts for source in self.good(dataset) if (facts := self.facts[source]).entries]

    @property
    def without_tracks(self) -> list[str]:
        """The datasets that have a file without the tracks that the config asks for."""
        return [
            d.name for d in self.datasets if any(f.probe.lacks_tracks for f in self.of_files(d))
        ]

    def has_leptons_among_jets(self, dataset: Dataset) -> bool:
        """Say whether the dataset's Delphes card has stored its leptons as jets too."""
        probes = [facts.probe for facts in self.of_files(dataset)]
        least = LEAST_SHARE_OF_TWINS * sum(each.hard_leptons for each in probes)
        return sum(each.leptons_among_jets for each in probes) >= max(_FEWEST_TWINS, least)

    def settings(self, dataset: Dataset) -> SelectionSettings:
        settings = _settings_for(dataset, self.recipe)
        settings = replace(settings, signal_weights=self._signal_weights(dataset))
        settings = replace(settings, members=members_of(self, dataset))
        if not self.has_leptons_among_jets(dataset):
            return settings
        return replace(settings, delphes=replace(settings.delphes, cleaning_dr=CLEANING_DR))

    def _signal_weights(self, dataset: Dataset) -> tuple[str, ...]:
        """A weight that names signals alone belongs to their model, and not to the detector's."""
        signals = {n for d in self.datasets if d.kind == "signal" for n in d.process_names}
        return tuple(
            item.name
            for item in self.recipe.added
            if isinstance(item, Weight) and item.nominal and item.processes
            if signals >= set(item.processes) and set(item.processes) & set(dataset.process_names)
        )

    def generated(self, source: Source) -> Generated | None:
        return self.facts[source].generated

    def sums_of_weights(self, dataset: Dataset) -> dict[Source, float | None]:
        """Return each good file's sum before any skim, or None where its events' own is that."""
        sources = self.good(dataset)
        files = {s.location: found for s in sources if (found := self.generated(s))}
        sums = sums_of_weights(dataset, files)
        return {
            source: None
            if self.is_partly_read(source)
            else sums.get(source.location, self.facts[source].sum_weights)
            for source in sources
        }

    def good(self, dataset: Dataset) -> list[Source]:
        return [source for source in dataset.sources if source.location not in self.skipped]

    def shard(self, source: Source) -> Shard | None:
        return self.facts[source].shard

    def outside_skim(self, dataset: Dataset) -> dict[str, float]:
        """Return, by location, the factor on the events that only complete shards supply."""
        files = {source.location: self.facts[source] for source in self.good(dataset)}
        return skims.factors_outside(dataset.name, files)

    def steps(self, source: Source) -> Steps:
        entries = self.facts[source].entries
        return ((0, entries),) if source.steps is None and entries else source.steps or ()

    def is_partly_read(self, source: Source) -> bool:
        read = sum(stop - start for start, stop in self.steps(source))
        return read < self.facts[source].entries


def _settings_for(dataset: Dataset, recipe: RunRecipe) -> SelectionSettings:
    stated = dataset.metadata
    signs = stated.gen_weights == "signs"
    return replace(recipe.settings_for(dataset), gen_model=stated.gen_model, weight_signs=signs)


def _status(source: Source) -> os.stat_result | None:
    return None if source.is_remote else Path(source.location).stat()


def input_file(source: Source, dataset: Dataset, settings: SelectionSettings) -> InputFile:
    """Describe a file for a job, with the state that it has now."""
    status = _status(source)
    stamp = (status.st_size, status.st_mtime_ns) if status else None
    return InputFile(source.location, source.tree, dataset.kind == "data", settings, stamp)


def _require_skippable(bad: Mapping[str, str], datasets: Sequence[Dataset], config: Config) -> None:
    listing = "".join(f"\n  {location}: {reason}" for location, reason in bad.items())
    if bad and not config.input.skip_bad_files:
        raise WorkflowError(f"Bad files (--skip-bad-files goes on without them):{listing}")
    for dataset in datasets:
        lost = [source for source in dataset.sources if source.location in bad]
        if len(lost) == len(dataset.sources):
            raise WorkflowError(f"Dataset {dataset.name} has no good file left:{listing}")
        if lost and dataset.metadata.sum_weights:
            raise WorkflowError(
                f"Dataset {dataset.name} gives only its total sum_weights, "
                f"so none of its files can be skipped:{listing}"
            )
        if lost and dataset.kind == "data":
            raise WorkflowError(
                f"Skipping a file of the data {dataset.name} would change the luminosity:{listing}"
            )


def _require_sound_shards(survey: Survey) -> None:
    by_dataset = {
        dataset.name: {source.location: survey.shard(source) for source in survey.good(dataset)}
        for dataset in survey.datasets
    }
    require_one_production({k: v for files in by_dataset.values() for k, v in files.items()})
    recipe, shift = survey.recipe, survey.config.variations.jet_energy_scale
    lists = recipe.definition, *recipe.definition.replaced.values()
    loosest = [each.loosest(survey.config.selection) for each in lists]
    ranges = [{cut.name: cut.range for cut in each.always_applied} for each in lists]
    bounds = list(zip(loosest, ranges, strict=True))
    of_tracks = [gap for each in lists for gap in track_gaps(each.final_state)]
    for dataset in survey.datasets:
        files = by_dataset[dataset.name]
        require_one_slice(dataset.name, files)
        shards = {location: shard for location, shard in files.items() if shard}
        in_skim = skims.is_skim(shards.values())
        moving = [
            f"{item} may move in events that it does not hold"
            for item in recipe.definition.shifts(dataset.process_names)
            if in_skim and item.origin in (each.origin for each in recipe.added)
        ]
        moving += [
            f"{item} may keep events that it does not hold"
            for each in lists
            for item in each.final_state.objects
            if in_skim and item.where
        ]
        for location, shard in shards.items():
            reach = skims.reach_of(shard, shift, in_skim=in_skim)
            found = [gap for own in bounds for gap in gaps(reach, *own, shift)]
            found += of_tracks
            if in_skim:
                found += [gap for cuts in loosest for gap in skims.changed_definitions(shard, cuts)]
            if faults := list(dict.fromkeys([*found, *moving])):
                raise WorkflowError(
                    f"{location} {'is skimmed' if in_skim else 'was made with cuts'}, and its "
                    "yields would be wrong with this selection (the jet energy variation included):"
                    + "".join(f"\n  {fault}" for fault in faults)
                )


def _require_distinct_shards(survey: Survey, dataset: Dataset) -> None:
    """A shard's trials would count twice even if it had no event to be known by."""
    holders: dict[str, str] = {}
    for source in survey.good(dataset):
        for record in survey.facts[source].records:
            if (first := holders.setdefault(record, source.location)) != source.location:
                raise WorkflowError(
                    f"{first} and {source.location} hold the same shard, which would count twice. "
                    "List a merged file or its parts, not both."
                )


def _require_sound_steps(survey: Survey, dataset: Dataset, source: Source) -> None:
    facts = survey.facts[source]
    if source.steps and source.steps[-1][1] > facts.entries:
        raise WorkflowError(
            f"{source.location}: its steps go up to {source.steps[-1][1]}, but it has "
            f"{facts.entries} entries. Preprocess the fileset again."
        )
    if not survey.is_partly_read(source):
        return
    if dataset.kind == "data":
        raise WorkflowError(
            f"{source.location}: its steps leave out data, which would change the luminosity. "
            "Remove the steps."
        )
    if not any(survey.steps(other) for other in survey.good(dataset)):
        raise WorkflowError(f"The steps of dataset {dataset.name} leave out all its events.")
    generated = survey.generated(source)
    is_unskimmed = generated.is_whole if generated else facts.sum_weights is None
    if dataset.metadata.sum_weights or not is_unskimmed:
        whole = f"dataset {dataset.name}" if dataset.metadata.sum_weights else "file"
        raise WorkflowError(
            f"{source.location}: its steps leave out events, but the sum of weights before the "
            f"skim is known only for the whole {whole}. Remove the steps."
        )


def _require_own_run(dataset: Dataset, campaign: Campaign, run: int) -> None:
    own = campaign.rules.runs
    if own and own[0] <= run <= own[1]:
        return
    periods = [name for name, c in built_in().items() if c["runs"][0] <= run <= c["runs"][1]]
    is_built_in = own == tuple(built_in().get(campaign.name, {}).get("runs", [0]))
    is_far = is_built_in and max(own[0] - run, run - own[1]) > _NEAR_RUNS and run > _FIRST_REAL_RUN
    if periods or is_far:
        found = f"of {periods[0]}" if periods else f"far from the runs {own[0]} to {own[1]}"
        raise WorkflowError(
            f"Dataset {dataset.name} has the campaign {campaign.name}, but its run {run} is "
            f"{found}. Change its campaign, or campaigns.{campaign.name}.runs."
        )


def _require_data_of_their_campaigns(survey: Survey) -> None:
    certifiable: dict[str, list[FileFacts]] = defaultdict(list)
    masks = {}
    for dataset in survey.datasets:
        campaign = survey.recipe.campaigns.get(dataset.name)
        if campaign is None or dataset.kind != "data":
            continue
        facts = survey.of_files(dataset)
        for run in sorted({run for each in facts for run in each.probe.runs}):
            _require_own_run(dataset, campaign, run)
        if campaign.mask:
            certifiable[campaign.name] += facts
            masks[campaign.name] = campaign.rules.certified
    for name, files in certifiable.items():
        if files and not any(each.probe.certified for each in files):
            runs = [run for each in files for run in each.probe.runs]
            raise WorkflowError(
                f"{masks[name]} certifies none of the data of {name}, which are of the runs "
                f"{min(runs)} to {max(runs)}. Is it the list of another year?"
            )


def survey_files(
    datasets: Sequence[Dataset], recipe: RunRecipe, folder: Path, executor: Executor
) -> Survey:
    """Open each file that `folder` holds no facts of, and check all the files together."""
    folder.mkdir(parents=True, exist_ok=True)
    bad, targets, to_inspect = {}, {}, dict[Path, InputFile]()
    for dataset in datasets:
        settings = _settings_for(dataset, recipe)
        for source in dataset.sources:
            try:
                status = _status(source)
            except OSError as error:
                bad[source.location] = str(error.strerror).lower()
                continue
            file = input_file(source, dataset, settings)
            # Unlike the modification time, the change time cannot be set back.
            key = digest(file, status and status.st_ctime_ns, code_digest("processors"))
            targets[source] = folder / f"{key}.json"
            if source.is_remote or not targets[source].exists():
                to_inspect[targets[source]] = file
    if to_inspect:
        from ...processors.jobs import Inspect

        jobs = {target: Inspect(file) for target, file in to_inspect.items()}
        for target, reason in executor.run(jobs, "Checking files").items():
            bad[to_inspect[target].location] = reason

    facts: dict[Source, FileFacts] = {}
    originals: dict[tuple[str, int, str | None], str] = {}
    for source, target in targets.items():
        if source.location not in bad:
            found = FileFacts.from_json(target.read_bytes())
            content = found.uuid, found.size, source.point
            original = originals.setdefault(content, source.location)
            if original != source.location:
                bad[source.location] = f"it is a copy of {original}, so it is listed twice"
            else:
                facts[source] = replace(found, key=digest(target.stem, found))
    return without_files(Survey(datasets, recipe, folder, facts, {}), bad)


def without_files(survey: Survey, bad: Mapping[str, str]) -> Survey:
    """Leave out these files too, if the rest still gives a right answer."""
    survey = replace(survey, skipped=dict(sorted({**survey.skipped, **bad}.items())))
    _require_skippable(survey.skipped, survey.datasets, survey.config)
    _require_sound_shards(survey)
    _require_data_of_their_campaigns(survey)
    for dataset in survey.datasets:
        if dataset.kind != "data":
            _require_distinct_shards(survey, dataset)
        for source in survey.good(dataset):
            _require_sound_steps(survey, dataset, source)
        # These refuse what they cannot work out, before any event is selected.
        survey.sums_of_weights(dataset)
        acceptance_scales(survey, dataset)
    list(lacking_notes(survey))
    return survey
