"""Each format is one more stage, which is cached and published like the others."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from ...models.classifier import Classifier
from ...models.mpnn.classifier import GraphNetwork
from ...stats.result import Scans
from ...stats.scans.result import PointScan
from ..errors import WorkflowError
from ..execution.cache import code_digest, digest
from ..outputs.writing import read_json, write_json
from ..terminal import say
from .chain import Stages, read_inference

FOLDER = "export"
#: The stages of each format, and the files by which a user's own would stop a run at its start.
FORMATS = {
    "parquet": ("parquet",),
    "hepdata": ("patchset", "hepdata"),
    "histfactory": ("patchset", "histfactory"),
    "datacard": ("datacard",),
    "onnx": ("onnx",),
}
MAIN_OUTPUTS = {
    "parquet": ("events.parquet",),
    "patchset": ("background.json", "patchset.json"),
    "histfactory": ("histfactory/measurement.xml",),
    "datacard": ("datacard/card.txt",),
    "hepdata": ("hepdata/submission.tar.gz",),
    "onnx": ("model.onnx", "model.json"),
}
_NOTES = "notes.json"
#: Beside patchset.json, if the definition has `Hypothesis` items.
_REWEIGHTED = "hypotheses.json"


@dataclass(frozen=True)
class Exported:
    #: The main file of each part, in the output folder.
    files: tuple[Path, ...]
    #: Sentences to read before the files are passed on.
    notes: tuple[str, ...]


def stages_for(formats: Collection[str], classifier: Classifier) -> list[str]:
    """Return the stages of these formats, or by default of all that this classifier has."""
    possible = [name for name in FORMATS if name != "onnx" or isinstance(classifier, GraphNetwork)]
    for name in set(formats) - FORMATS.keys():
        raise WorkflowError(f"The format must be one of {', '.join(FORMATS)}, not {name}.")
    for name in set(formats) - set(possible):
        raise WorkflowError(f"Only the graph network has the format {name}, not {classifier.name}.")
    return list(dict.fromkeys(stage for name in formats or possible for stage in FORMATS[name]))


def notes_in(stage: Path) -> list[str]:
    return list(read_json(stage / _NOTES))


@dataclass
class Exports:
    stages: Stages
    #: If not, a frozen model has scored events that give no limit.
    has_limit: bool
    #: Of the input files, for the table of events.
    branches: tuple[str, ...] = ()

    def _stage(self, name: str, key: Any, write: Callable[[Path], Sequence[str]]) -> Path:
        """`write` gets the folder for its main files, and returns its notes."""

        def fill(folder: Path) -> None:
            place = (folder / "outputs" / FOLDER / MAIN_OUTPUTS[name][0]).parent
            place.mkdir(parents=True)
            say(f"Exporting {MAIN_OUTPUTS[name][0]}…", stderr=True)
            write_json(folder / _NOTES, write(place))

        return self.stages.cache.stage(name, digest(key, code_digest("workflow")), fill)

    def _data_below(self) -> float:
        """Return the end of the data that other results show, so that no difference tells more."""
        if self.stages.config.stats.unblind:
            return math.inf
        if not self.has_limit:
            return 0.0
        shown = read_inference(self.stages.limit / "outputs/inference.json").distribution
        counts = zip(shown.edges[1:], shown.data or (), strict=False)
        return max((edge for edge, count in counts if count is not None), default=0.0)

    @cached_property
    def parquet(self) -> Path:
        stages, data_below = self.stages, self._data_below()

        def write(folder: Path) -> list[str]:
            from ..outputs.formats.parquet import write_events

            scored, model = stages.scoring.scored, stages.scoring.model
            path = folder / MAIN_OUTPUTS["parquet"][0]
            blind = [r.name for r in scored.regions if r.is_blind and data_below < math.inf]
            hidden: Any = {"data_below": data_below, "blind_regions": blind}
            write_events(
                path, stages.survey, scored, model, self.branches, stages.executor, **hidden
            )
            is_blind = data_below < math.inf and any(d.kind == "data" for d in stages.datasets)
            lacking = "".join(f", and those of the region {name}" for name in blind)
            return [
                f"{path.name} is blind: it lacks data with scores from {data_below:g} up{lacking}."
            ] * is_blind

        key = stages.select.name, stages.score.name, data_below, self.branches
        return self._stage("parquet", key, write)

    @cached_property
    def onnx(self) -> Path:
        trained = self.stages.train

        def write(folder: Path) -> list[str]:
            from ...models.mpnn.onnx_network import description, onnx_model
            from ...models.storage import load

            model, (network, beside) = (
                load(trained / "outputs/model.safetensors"),
                MAIN_OUTPUTS["onnx"],
            )
            (folder / network).write_bytes(onnx_model(model).SerializeToString())
            write_json(folder / beside, description(model))
            return []

        return self._stage("onnx", (trained.name, code_digest("models")), write)

    @cached_property
    def patchset(self) -> Path:
        stages = self.stages

        def write(folder: Path) -> list[str]:
            from ...models.storage import load_scores
            from ...stats.signal_patchsets import kappa_patchset, reweighted_patchset

            inference = read_inference(stages.limit / "outputs/inference.json")
            scores = load_scores(stages.score / "scores.npz")
            made = kappa_patchset(scores, inference, stages.config.stats)
            write_json(folder / "background.json", made.background)
            write_json(folder / "patchset.json", made.patchset)
            if reweighted := reweighted_patchset(scores, inference, stages.config.stats):
                write_json(folder / _REWEIGHTED, reweighted)
            return [f"patchset.json holds only κλ = 1. {made.why_no_kappa}"] * bool(
                made.why_no_kappa
            )

        return self._stage("patchset", stages.limit.name, write)

    @cached_property
    def histfactory(self) -> Path:
        def write(folder: Path) -> list[str]:
            from ..outputs.formats.histfactory import differences_in_root, write_histfactory

            workspace = read_json(self.stages.limit / "outputs/workspace.json")
            write_histfactory(folder, workspace)
            return list(differences_in_root(workspace))

        return self._stage("histfactory", self.stages.limit.name, write)

    @cached_property
    def datacard(self) -> Path:
        def write(folder: Path) -> list[str]:
            from ..outputs.formats.datacard import write_datacard

            workspace = read_json(self.stages.limit / "outputs/workspace.json")
            return write_datacard(folder, workspace, self.stages.config.stats.cl)

        return self._stage("datacard", self.stages.limit.name, write)

    @cached_property
    def hepdata(self) -> Path:
        selected, limit, scan = (
            each / "outputs" for each in (self.stages.select, self.stages.limit, self.stages.scan)
        )
        patchset = self.patchset / "outputs" / FOLDER

        def write(folder: Path) -> list[str]:
            from ..outputs.formats.hepdata import write_hepdata

            attached = {
                "The pyhf workspace of the limit": limit / "workspace.json",
                "The same without its signal": patchset / "background.json",
                "Its signal at each kappa_lambda, as a patchset": patchset / "patchset.json",
                "Its reweighted signals, as a patchset": patchset / _REWEIGHTED,
            }
            write_hepdata(
                folder,
                read_inference(limit / "inference.json"),
                TypeAdapter(PointScan).validate_json((limit / "points.json").read_bytes()),
                TypeAdapter(Scans).validate_json((scan / "scans.json").read_bytes()),
                read_json(selected / "cutflow.json"),
                read_json(selected / "selection.json")["kinds"],
                {title: path for title, path in attached.items() if path.exists()},
                self.stages.recipe.definition.built_in.title,
            )
            return []

        return self._stage("hepdata", (self.stages.scan.name, version("hepdata-lib")), write)
