"""What a run does to its events: a config, the user's definition and any frozen model together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..common.files import file_digest
from ..common.shipping import Shipped
from ..models import storage
from ..models.builtin import CLASSIFIERS
from ..models.classifier import Classifier
from ..processors.definition.items import Cut, Feature, Item, Weight
from ..processors.definition.resolved import Definition
from ..processors.settings import SelectionSettings
from .bundled_weights import preset_weights
from .config import PRESETS, Config
from .errors import WorkflowError
from .inputs.analysis_file import require_items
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

    @staticmethod
    def of(config: Config, listed: Sequence[Any] = (), model: str | Path | None = None) -> Recipe:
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
        settings = replace(
            config.selection_settings, features=features, added=Shipped.of(added) if added else None
        )
        return Recipe(config, added, classifier, settings, Definition.of(settings), model_file)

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

    @property
    def classifier_key(self) -> str:
        return Shipped.of(self.classifier).fingerprint

    def record(self) -> dict[str, Any]:
        """For results.json, without the paths, which say who ran it and where."""
        return {
            "classifier": self.classifier.name,
            "frozen_model": self.model_file and file_digest(self.model_file),
            "definition": [{"kind": type(item).__name__, "name": item.name} for item in self.added],
        }


def _require_no_other_training(config: Config, header: storage.ModelHeader, model: object) -> None:
    preset = PRESETS.get(config.preset, config)
    if config.network not in (preset.network, header.settings) or config.classifier not in (
        preset.classifier,
        header.classifier,
    ):
        raise WorkflowError(
            f"The model {model} is already trained, with other settings than the config's "
            "classifier and [network]. Remove those, or --model."
        )
