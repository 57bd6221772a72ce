"""What a run does to its events: a config, the user's definition and any frozen model together."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ...common.files import file_digest
from ...common.shipping import Shipped
from ...models import storage
from ...models.builtin import CLASSIFIERS
from ...models.classifier import Classifier, require_same_features, require_same_nodes
from ...processors.cms.campaigns import Campaign
from ...processors.cms.rows import rows_of
from ...processors.definition.generator_weights import GeneratorWeights, ShowerWeights
from ...processors.definition.items import (
    Cut,
    Estimate,
    Feature,
    Hypothesis,
    Item,
    Objects,
    Pick,
    Region,
    Weight,
)
from ...processors.definition.resolved import Definition, Kind
from ...processors.result import FeatureMark, Selection
from ...processors.settings import SelectionSettings
from ...processors.states.bbll.defaults import TRACK_COLUMNS, TrackUse
from ...processors.states.built_in import STATES
from ..errors import WorkflowError
from .analysis_file import require_items
from .bundled_weights import preset_weights
from .campaigns import campaigns_of, record_of, require_whole_campaigns
from .config import PRESETS, Config
from .fileset import BUNDLED, Dataset
from .hypotheses import by_source


@dataclass(frozen=True)
class RunRecipe:
    #: With a frozen model's own network settings.
    config: Config
    added: tuple[Item, ...]
    classifier: Classifier
    selection_settings: SelectionSettings
    definition: Definition
    #: None to train, or to take the bundled weights where they fit.
    model_file: Path | None
    #: By the name of the dataset.
    campaigns: Mapping[str, Campaign]
    #: Of the classifier's features that are not built in.
    feature_marks: Mapping[str, FeatureMark]
    shipped_classifier: Shipped[Classifier]
    #: By the name of the hypothesis that they reweight. Only its datasets get them, so that a new
    #: one reads no background again.
    reweightings: Mapping[str | None, Shipped[Sequence[Hypothesis]]]
    #: The model that a training starts from, if any.
    start_file: Path | None = None
    #: What a reader of the result must know of how it departs from the config.
    notes: tuple[str, ...] = ()

    @staticmethod
    def of(
        config: Config,
        listed: Sequence[Any] = (),
        model: str | Path | None = None,
        datasets: Sequence[Dataset] = (),
        start_from: str | Path | None = None,
    ) -> RunRecipe:
        require_items(listed)
        added = tuple(item for item in listed if isinstance(item, Item))
        selecting = tuple(item for item in added if not isinstance(item, Hypothesis))
        own = next((item for item in listed if isinstance(item, Classifier)), None)
        model_file = header = None
        notes: tuple[str, ...] = ()
        if model is None:
            classifier = own or CLASSIFIERS[config.classifier]
            names = [*config.track_features, *(i.name for i in added if isinstance(i, Feature))]
            features = classifier.inputs(config.network, [*STATES[config.state].variables], names)
            if not features and classifier.name == "trees":
                raise WorkflowError("The trees have no inputs; add Feature items to the list.")
        else:
            model_file = preset_weights(config) if model == BUNDLED else Path(model).expanduser()
            header = storage.read_header(model_file)
            tracks = _tracks_of(header, config, added)
            _require_no_other_training(config, header, tracks, model)
            if tracks == "none" != config.tracks:
                notes = ("The run uses no tracks, since its model was trained without them.",)
            classifier, features = storage.classifier_of(header, model, own), header.feature_names
            config = replace(config, network=header.settings, tracks=tracks)
        campaigns, config = campaigns_of(datasets, config), _knowing_kinds(config, added)
        settings = replace(
            config.selection_settings,
            features=features,
            added=(shipped := _shipped(selecting, config)),
            read_score=_reading_score(shipped, config),
            campaign_rows=rows_of(campaigns.values()),
        )
        definition = Definition.of(settings)
        marks = _checked_and_marked(selecting, definition)
        if model_file and header:
            trained = header.feature_marks
            marks = _built_in_marks(definition, trained) | marks
            require_same_features(features, trained, marks)
            state = definition.final_state
            given = state.node_columns, state.joining
            require_same_nodes((header.node_columns, header.joining), given)
        parts = classifier, settings, definition, model_file, campaigns, marks
        recipe = RunRecipe(
            config,
            added,
            *parts,
            Shipped.of(classifier, essence=classifier),
            _reweightings(added, datasets),
            None if start_from is None else _start_file(start_from, config, classifier, model),
            notes,
        )
        _require_one_kind_each([recipe.definition_for(dataset) for dataset in datasets])
        for estimate in definition.estimates:
            _require_data_for(estimate, datasets, config)
        return recipe

    def settings_for(self, dataset: Dataset) -> SelectionSettings:
        return replace(
            self.selection_settings,
            campaign=self.campaigns.get(dataset.name),
            hypotheses=self.reweightings.get(dataset.hypothesis)
            if self.hypotheses(dataset)
            else None,
        )

    def hypotheses(self, dataset: Dataset) -> list[Hypothesis]:
        """Return the items that reweight this dataset, in the order of their columns."""
        own = (item for item in self.added if isinstance(item, Hypothesis))
        is_standard = dataset.metadata.kappa_lambda == 1
        return [item for item in own if is_standard and item.of == dataset.hypothesis]

    def definition_for(self, dataset: Dataset) -> Definition:
        """Return the definition with the corrections of this dataset's campaign."""
        if dataset.name not in self.campaigns:
            return self.definition
        return Definition.of(self.settings_for(dataset))

    @property
    def changes_cuts(self) -> bool:
        is_own = any(isinstance(item, Objects | Pick | Cut) for item in self.added)
        return is_own or bool(self.config.cuts)

    @property
    def trains_as_preset(self) -> bool:
        """Only the config's [selection], [network] and tracks decide what is trained on what."""
        return not (
            self.changes_cuts
            or self.start_file
            or self.classifier is not CLASSIFIERS["network"]
            or any(isinstance(item, Feature) for item in self.added)
            or any(isinstance(item, Weight) and item.nominal for item in self.added)
        )

    @property
    def classifier_key(self) -> str:
        return self.shipped_classifier.fingerprint

    @property
    def is_current(self) -> bool:
        """Whether the files that the user's code reads are still as they were."""
        shipped = (
            self.selection_settings.added,
            self.shipped_classifier,
            *self.reweightings.values(),
        )
        return all(each.holds_here() for each in shipped if each)

    def require_filled(self, selection: Selection) -> None:
        """Refuse a cut or a region that has no event because it can have none."""
        if self.changes_cuts or self.definition.regions:
            from ...processors.trials.impossible import Trial, empty_items

            if empty := empty_items(self.definition, selection):
                trial = Trial(self.definition)
                for item in empty:
                    trial.require_possible(item, is_empty=True)

    def record(self) -> dict[str, Any]:
        """Describe the run for results.json, without paths, which say who ran it and where."""
        return {
            "final_state": self.config.state,
            "classifier": self.classifier.name,
            "frozen_model": self.model_file and file_digest(self.model_file),
            "definition": [{"kind": type(item).__name__, "name": item.name} for item in self.added],
            "campaigns": record_of(list(self.campaigns.values())),
        }


def _knowing_kinds(config: Config, added: Sequence[Item]) -> Config:
    """Tell the fit which of the user's nuisances are theory, and which have noisy weights."""

    def with_own(names: Sequence[str], kind: type[Item]) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*names, *(i.name for i in added if isinstance(i, kind))]))

    sizes = config.stats.uncertainties
    theory, noisy = (
        with_own(sizes.theory, GeneratorWeights),
        with_own(sizes.smoothed, ShowerWeights),
    )
    sizes = replace(sizes, theory=theory, smoothed=noisy)
    return replace(config, stats=replace(config.stats, uncertainties=sizes))


def _shipped(added: tuple[Item, ...], config: Config) -> Shipped[Sequence[Item]] | None:
    if not added:
        return None
    from ...processors.trials.trying import try_items

    return _with_essence(added, partial(try_items, settings=config.selection_settings))


def _with_essence(
    items: Sequence[Kind], trial: Callable[[Sequence[Kind]], str]
) -> Shipped[Sequence[Kind]]:
    return Shipped.of(items, trial, [item.essence() for item in items])


def _reweightings(
    added: Sequence[Item], datasets: Sequence[Dataset]
) -> dict[str | None, Shipped[Sequence[Hypothesis]]]:
    if not (
        groups := by_source([item for item in added if isinstance(item, Hypothesis)], datasets)
    ):
        return {}
    from ...processors.trials.trying import try_hypotheses

    return {name: _with_essence(own, try_hypotheses) for name, own in groups.items()}


def _reading_score(shipped: Shipped[Sequence[Item]] | None, config: Config) -> tuple[str, ...]:
    if shipped is None:
        return ()
    from ...processors.trials.trying import reading_score

    return reading_score(shipped.open(), config.selection_settings)


def _checked_and_marked(added: Sequence[Item], definition: Definition) -> dict[str, FeatureMark]:
    """Refuse the user's cuts and regions that can never hold, and mark the user's features."""
    if not added:
        return {}
    from ...processors.trials.impossible import Trial
    from ...processors.trials.trying import marks_of

    trial, names = Trial(definition), {item.name for item in added}
    conditions: list[Cut | Region] = [*definition.cuts, *definition.regions]
    for item in conditions:
        if item.name in names:
            trial.require_possible(item, is_empty=False)
    return marks_of(definition)


def _built_in_marks(
    definition: Definition, trained: Mapping[str, FeatureMark] | None
) -> dict[str, FeatureMark]:
    """Mark the built-in features that stand in for a model's own, and may give the same values."""
    known, state = definition.built_in.all_variables, definition.final_state
    if not (names := known.keys() & (trained or {})):
        return {}
    from ...processors.trials.trying import mark_of

    return {name: mark_of(Feature(name, known[name]), state) for name in names}


def _require_data_for(estimate: Estimate, datasets: Sequence[Dataset], config: Config) -> None:
    if not any(dataset.kind == "data" for dataset in datasets):
        raise estimate.fault('it needs data, and no dataset has "data": true')
    if any(estimate.name in (dataset.process, *dataset.process_names) for dataset in datasets):
        raise estimate.fault("the fileset has a process of that name")
    try:
        unblinded = replace(config.stats, unblind=True, inject=None)
        require_whole_campaigns(datasets, replace(config, stats=unblinded))
    except WorkflowError as error:
        raise estimate.fault(f"it needs all the data, as unblinding does. {error}") from error


def _require_one_kind_each(definitions: Sequence[Definition]) -> None:
    kinds: dict[str, type] = {}
    for item in (item for definition in definitions for item in definition.nuisances):
        if kinds.setdefault(item.name, type(item)) is not type(item):
            raise WorkflowError(
                f"The nuisance {item.name} moves jets in some datasets, and changes weights in "
                "others. Give its corrections different names."
            )


def _start_file(given: str | Path, config: Config, classifier: Classifier, model: object) -> Path:
    if model is not None:
        raise WorkflowError("--start-from is for a training, and --model replaces that; give one.")
    path = preset_weights(config) if given == BUNDLED else Path(given).expanduser()
    header = storage.read_header(path)
    if {header.classifier, classifier.name} != {"network"}:
        raise WorkflowError("--start-from works only from one graph network to another.")
    if header.has_former_folds:
        raise WorkflowError(
            f"The model {given} is from version 0.7.0 or earlier. It holds no record of its "
            "training events, so no training can safely start from it. Train it again."
        )
    return path


def _tracks_of(header: storage.ModelHeader, config: Config, added: Sequence[Item]) -> TrackUse:
    """Return the value of the config's `tracks` that gives a model its inputs."""
    if config.state != "bbll" or any(str(item) == "Objects 'tracks'" for item in added):
        return config.tracks
    nodes = header.joining is not None and header.joining.name == "tracks"
    # A user's own feature of such a name has a mark.
    if set(TRACK_COLUMNS) & set(header.feature_names) - set(header.feature_marks or ()):
        return "both" if nodes else "variables"
    return "nodes" if nodes else "none"


def _require_no_other_training(
    config: Config, header: storage.ModelHeader, tracks: TrackUse, model: object
) -> None:
    preset = PRESETS.get(config.preset, config)
    asked = {"classifier": config.classifier, "tracks": config.tracks, **vars(config.network)}
    usual = {"classifier": preset.classifier, "tracks": preset.tracks, **vars(preset.network)}
    trained = {"classifier": header.classifier, "tracks": tracks, **vars(header.settings)}
    if any(value not in (usual[key], trained[key]) for key, value in asked.items()):
        raise WorkflowError(
            f"The model {model} is already trained, with other settings than the config's "
            "classifier, tracks and [network]. Remove those, or --model."
        )
