"""One run's stages. Asking for a stage's folder computes it, unless the cache holds it."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from ..common.files import file_digest
from ..processors.result import Selection
from ..stats.result import Inference
from .bundled_weights import bundled_weights
from .cache import StageCache, code_digest, digest, outputs_of
from .config import Config
from .executors import Executor
from .inputs.fileset import Dataset
from .inputs.hypotheses import one_hypothesis
from .inputs.survey import Survey, survey_files
from .publishing import outputs
from .publishing.blinding import visible
from .selecting import select
from .terminal import announce, progress_bar

#: The stages in order. A user's file with one of these names stops a run before it starts.
MAIN_OUTPUTS = {
    "select": ("cutflow.json", "selection.json", "histograms.root"),
    "train": ("model.safetensors", "training.json"),
    "score": (),
    "limit": ("workspace.json", "limit.json", "inference.json", "results.json"),
    "scan": ("scans.json",),
    "report": ("report.html",),
}
ORDER = tuple(MAIN_OUTPUTS)


def stages_up_to(last: str) -> tuple[str, ...]:
    return ORDER[: ORDER.index(last) + 1]


def read_inference(path: Path) -> Inference:
    return TypeAdapter(Inference).validate_json(path.read_bytes())


def _full_key(key: Any) -> str:
    return digest(key, code_digest("workflow"))


@dataclass
class Stages:
    datasets: Sequence[Dataset]
    config: Config
    cache: StageCache
    executor: Executor
    device: str
    #: Train even where bundled weights would serve.
    retrain: bool

    def up_to(self, last: str) -> dict[str, Path]:
        return {stage: getattr(self, stage) for stage in stages_up_to(last)}

    def _stage(self, name: str, key: Any, fill: Callable[[Path], None]) -> Path:
        def announced(folder: Path) -> None:
            announce(name)
            fill(folder)

        return self.cache.stage(name, _full_key(key), announced)

    @cached_property
    def survey(self) -> Survey:
        with self.cache.chunks() as folder:
            return survey_files(self.datasets, self.config, folder, self.executor)

    @cached_property
    def selection(self) -> Selection:
        survey = self.survey
        with self.cache.chunks():
            return select(survey, self.executor)

    @property
    def _fitted_datasets(self) -> Sequence[Dataset]:
        return one_hypothesis(self.datasets)[0]

    @property
    def _fitted(self) -> Selection:
        """Without the signals of other hypotheses."""
        names = {dataset.name for dataset in self._fitted_datasets}
        datasets = tuple(d for d in self.selection.datasets if d.name in names)
        return replace(self.selection, datasets=datasets)

    @property
    def _visible(self) -> Selection:
        return visible(self.selection, unblind=self.config.stats.unblind)

    @cached_property
    def _events_key(self) -> str:
        # A file can also go bad while it is read, and be good again in the next run.
        skipped = self.selection.skipped if self.config.input.skip_bad_files else {}
        return digest(self.survey.key, skipped)

    @cached_property
    def select(self) -> Path:
        luminosity = self.config.stats.luminosity_fb

        def fill(folder: Path) -> None:
            outputs.write_selection(folder / "outputs", self._visible)
            outputs.write_histograms(folder / "outputs", self._visible, luminosity)

        return self._stage(
            "select", (self._events_key, luminosity, self.config.stats.unblind), fill
        )

    @cached_property
    def train(self) -> Path:
        key = (self._events_key, self.config.network, code_digest("models"))
        trained_here = self.cache.folder("train", _full_key(key))
        bundled = None
        if not (self.retrain or trained_here.exists()):
            bundled = bundled_weights(self._fitted_datasets, self.config)

        def describe(model_file: Path) -> None:
            from ..models.storage import load

            outputs.write_json(model_file.with_name("training.json"), load(model_file).record)

        def fit(folder: Path) -> None:
            from ..models.storage import save
            from ..models.training import train

            selection = self._fitted
            with progress_bar("Training") as progress:
                model = train(
                    selection,
                    self.config.network,
                    device=self.device,
                    map_jobs=self.executor.map,
                    progress=progress,
                )
            save(model, folder / "outputs/model.safetensors")
            describe(folder / "outputs/model.safetensors")

        if bundled is not None and bundled.exists():
            return self._stage(
                "weights",
                (key, file_digest(bundled)),
                lambda folder: describe(
                    shutil.copyfile(bundled, folder / "outputs/model.safetensors")
                ),
            )
        return self._stage("train", key, fit)

    @cached_property
    def score(self) -> Path:
        model_file = self.train / "outputs/model.safetensors"

        def fill(folder: Path) -> None:
            from ..models.scoring import score
            from ..models.storage import load, save_scores

            # Not an output, since it holds the scores of blinded data.
            scores = score(self._fitted, load(model_file), device=self.device)
            save_scores(scores, folder / "scores.npz")

        key = (self._events_key, file_digest(model_file), code_digest("models"))
        return self._stage("score", key, fill)

    @cached_property
    def limit(self) -> Path:
        settings, scores_file = self.config.stats, self.score / "scores.npz"

        def fill(folder: Path) -> None:
            from ..models.storage import load_scores
            from ..stats.inference import infer

            inference = infer(load_scores(scores_file), settings, map_jobs=self.executor.map)
            _, left_out = one_hypothesis(self.datasets)
            notes = (*outputs.selection_notes(self.selection), left_out, *inference.notes)
            inference = replace(inference, notes=tuple(filter(None, notes)))
            folder /= "outputs"
            outputs.write_inference(folder, inference, self.config, self._inputs())
            outputs.write_histograms(folder, self._visible, settings.luminosity_fb, inference)

        return self._stage("limit", (self.score.name, self.config, code_digest("stats")), fill)

    def _inputs(self) -> dict[str, Any]:
        """Which events gave the result, without the folders, which say who ran it and where."""
        return {
            dataset.name: {
                "metadata": dataset.metadata.model_dump(exclude_none=True),
                "files": [
                    {"name": Path(source.location).name, "uuid": self.survey.facts[source]["uuid"]}
                    for source in dataset.sources
                    if source.location not in self.selection.skipped
                ],
            }
            for dataset in self.datasets
        }

    @cached_property
    def scan(self) -> Path:
        limit, scores_file = self.limit, self.score / "scores.npz"

        def fill(folder: Path) -> None:
            from ..models.storage import load_scores
            from ..report.figures.scans import write_scan_figures
            from ..stats.scans import scan

            inference = read_inference(limit / "outputs/inference.json")
            scans = scan(load_scores(scores_file), inference, self.config.stats)
            outputs.write_json(folder / "outputs/scans.json", scans)
            write_scan_figures(scans, inference, folder / "outputs/figures")

        return self._stage("scan", (limit.name, code_digest("report")), fill)

    @cached_property
    def report(self) -> Path:
        earlier = self.up_to("scan")

        def fill(folder: Path) -> None:
            from ..report.page import write_report

            for name, path in outputs_of(earlier.values()).items():
                (folder / "results" / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, folder / "results" / name)
            write_report(folder / "results", folder / "outputs")
            shutil.rmtree(folder / "results")

        return self._stage("report", [folder.name for folder in earlier.values()], fill)
