"""What a run does to its events: a config, the user's definition and any frozen model together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..common.files import file_digest
from ..common.shipping import Shipped
from ..models import storage
from ..models.builtin import CLASSIFIERS
from ..models.classifier import Classifier
from ..processors.cms.campaigns import Campaign
from ..processors.cms.rows import rows_of
from ..processors.definition.items import Cut, Feature, Item, Weight
from ..processors.definition.resolved import Definition
from ..processors.settings import SelectionSettings
from .bundled_weights import preset_weights
from .config import PRESETS, Config
from .errors import WorkflowError
from .inputs.analysis_file import require_items
from .inputs.campaigns import campaigns_of, record_of
from .inputs.fileset import Dataset
from .inputs.joining import BUNDLED


@dataclass(frozen=True)
class Recipe:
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

    @staticmethod
    def of(
        config: Config,
        listed: Sequence[Any] = (),
        model: str | Path | None = None,
        datasets: Sequence[Dataset] = (),
    ) -> Recipe:
        require_items(listed)
        added = tuple(item for item in listed if isinstance(item, Item))
        own = next((item for item in listed if isinstance(item, Classifier)), None)
        model_file = None
        if model is None:
            classifier = own or CLASSIFIERS[config.classifier]
            names = [item.name for item in added if isinstance(item, Feature)]
            features = classifier.inputs(config.network, names)
        else:
            model_file = preset_weights(config) if model == BUNDLED else Path(model).expanduser()
            header = storage.read_header(model_file)
            _require_no_other_training(config, header, model)
            classifier, features = storage.classifier_of(header, model, own), header.feature_names
            config = replace(config, network=header.settings)
        campaigns = campaigns_of(datasets, config)
        settings = replace(
            config.selection_settings,
            features=features,
            added=Shipped.of(added) if added else None,
            campaign_rows=rows_of(campaigns.values()),
        )
        definition = Definition.of(settings)
        recipe = Recipe(config, added, classifier, settings, definition, model_file, campaigns)
        _require_one_kind_each([recipe.definition_for(dataset) for dataset in datasets])
        return recipe

    def settings_for(self, dataset: Dataset) -> SelectionSettings:
        return replace(self.selection_settings, campaign=self.campaigns.get(dataset.name))

    def definition_for(self, dataset: Dataset) -> Definition:
        """With its campaign's corrections."""
        if dataset.name not in self.campaigns:
            return self.definition
        return Definition.of(self.settings_for(dataset))

    @property
    def changes_cuts(self) -> bool:
        return bool(self.config.cuts) or any(isinstance(item, Cut) for item in self.added)

    @property
    def trains_as_preset(self) -> bool:
        """Only the config's [selection] and [network] decide what is trained, and on what."""
        return not (
            self.changes_cuts
            or self.classifier is not CLASSIFIERS["network"]
            or any(isinstance(item, Feature) for item in self.added)
            or any(isinstance(item, Weight) and item.nominal for item in self.added)
        )

    @cached_property
    def classifier_key(self) -> str:
        return Shipped.of(self.classifier).fingerprint

    def record(self) -> dict[str, Any]:
        """For results.json, without the paths, which say who ran it and where."""
        return {
            "classifier": self.classifier.name,
            "frozen_model": self.model_file and file_digest(self.model_file),
            "definition": [{"kind": type(item).__name__, "name": item.name} for item in self.added],
            "campaigns": record_of(list(self.campaigns.values())),
        }


def _require_one_kind_each(definitions: Sequence[Definition]) -> None:
    kinds: dict[str, type] = {}
    for item in (item for definition in definitions for item in definition.nuisances):
        if kinds.setdefault(item.name, type(item)) is not type(item):
            raise WorkflowError(
                f"The nuisance {item.name} moves jets in some datasets, and changes weights in "
                "others. Give its corrections different names."
            )


def _require_no_other_training(config: Config, header: storage.ModelHeader, model: object) -> None:
    preset = PRESETS.get(config.preset, config)
    asked = {"classifier": config.classifier, **vars(config.network)}
    usual = {"classifier": preset.classifier, **vars(preset.network)}
    trained = {"classifier": header.classifier, **vars(header.settings)}
    if any(value not in (usual[key], trained[key]) for key, value in asked.items()):
        raise WorkflowError(
            f"The model {model} is already trained, with other settings than the config's "
            "classifier and [network]. Remove those, or --model."
        )
