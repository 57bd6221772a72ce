"""Scores events that a user has read, in a notebook or in a coffea processor of their own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from ..common.documents import explain
from ..common.shipping import Shipped
from ..models import storage
from ..models.mpnn.classifier import GraphNetwork
from ..processors.definition.items import Estimate, Histogram, Hypothesis, Nuisance, Region
from ..processors.definition.resolved import Definition
from ..processors.errors import InputError
from ..processors.processor import HiggsPairProcessor
from ..processors.readers.branches import Branches
from ..processors.readers.probing import require_known_cleaning
from ..processors.readers.trees import require_branches
from ..processors.result import Events
from .errors import WorkflowError
from .execution.scoring_jobs import Scoring
from .inputs.config import Config
from .inputs.fileset import Dataset
from .inputs.metadata import Metadata
from .inputs.recipe import RunRecipe

#: They change no score, and some need a whole fileset.
_OF_THE_FIT = Estimate, Histogram, Hypothesis, Nuisance, Region


class SavedModel:
    """A trained model that scores awkward arrays of events, as an analysis with `--model` would.

    `model` is the path of a model, or "bundled". The `config` and the `definition` choose the
    objects and the cuts, so give those of the training. `metadata` says what the events are, by
    the keys "data" and "campaign" of a fileset. It can be pickled for coffea's workers.

    >>> import uproot
    >>> from hh_analysis import SavedModel, load_config
    >>> model = SavedModel("bundled", load_config(preset="paper"))
    >>> events = uproot.open(signal_file)["Delphes"].arrays()
    >>> print(model.score(events).type.content)
    ?float64
    """

    def __init__(
        self,
        model: str | Path,
        config: Config,
        *,
        definition: Sequence[Any] = (),
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        given = {key: each for key, each in (metadata or {}).items() if key in ("data", "campaign")}
        try:
            # A score needs no cross section, but every simulated dataset must state one.
            stated = Metadata(**given, xsec_fb=None if given.get("data") else 1.0)
        except ValidationError as error:
            raise WorkflowError(f"The metadata: {explain(error)}") from error
        dataset = Dataset("events", (), stated)
        items = [item for item in definition if not isinstance(item, _OF_THE_FIT)]
        recipe = RunRecipe.of(config, items, model, [dataset])
        assert recipe.model_file is not None
        self._stated, self._settings = stated, recipe.settings_for(dataset)
        self._scoring = Scoring(
            Shipped.of(storage.load(recipe.model_file, recipe.classifier)), "cpu"
        )

    def _selected(self, events: ak.Array) -> Events:
        branches, is_data = Branches(events), self._stated.data
        campaign = (getattr(events, "metadata", None) or {}).get("campaign")
        if campaign and campaign != self._stated.campaign:
            raise WorkflowError(
                f"The events are of the campaign {campaign}. Give SavedModel that in its metadata."
            )
        try:
            require_branches(branches.in_file, self._settings, is_data=is_data, counted=False)
            require_known_cleaning(branches, self._settings)
            selector = HiggsPairProcessor(self._settings).selector_of(
                Definition.of(self._settings), branches, {"dataset": "events", "data": is_data}
            )
            selected = selector.sample(len(events))
            # A feature meets a NaN of the file only after the cuts have been decided.
            return selector.sample(len(events)) if branches.losses.came_late else selected
        except InputError as error:
            raise InputError(f"The array of events cannot be scored: {error}") from error

    def score(self, events: ak.Array) -> ak.Array:
        """Score each event with the fold that never trained on it; None if it fails a cut."""
        selected = self._selected(events)
        scores = np.ma.masked_all(len(events))
        scores[selected.entry] = self._scoring.scores(selected)
        return ak.from_numpy(scores)

    def onnx_inputs(self, events: ak.Array) -> dict[str, NDArray[np.float32]]:
        """Return the inputs of the exported `model.onnx`, for the events that pass the cuts."""
        model = self._scoring.model.open()
        if not isinstance(model.classifier, GraphNetwork):
            raise WorkflowError(
                f"Only the graph network has ONNX inputs, not {model.classifier.name}."
            )
        from ..models.mpnn.onnx_network import onnx_inputs

        selected = self._selected(events)
        return onnx_inputs(model, selected.graphs, model.folds_of(selected))
