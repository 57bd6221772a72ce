"""One run's stages. Asking for a stage's folder computes it, unless the cache holds it.

A stage is kept under a key of all that comes before it, so most edits make it again. That is cheap,
because its slow parts are kept apart, by the content of what they read.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

from ...common.files import file_digest
from ...common.shipping import Shipped
from ...models.development import without_development
from ...models.errors import ModelError
from ...models.result import Scores
from ...processors.result import Selection
from ...report.settings import FigureSettings
from ...stats.result import Inference, Scans
from ...stats.scans.result import PointScan
from ...stats.settings import ScanGrids, StatsSettings
from ..execution.cache import (
    StageCache,
    code_digest,
    code_up_to,
    copy_outputs,
    digest,
    value_digest,
)
from ..execution.executors import Executor
from ..inputs.bundled_weights import bundled_weights
from ..inputs.campaigns import unfitted_controls_note
from ..inputs.config import Config
from ..inputs.fileset import Dataset
from ..inputs.hypotheses import headline_note, with_headline_only
from ..inputs.labels import with_energy
from ..inputs.recipe import RunRecipe
from ..inputs.survey import Survey, survey_files
from ..outputs import writing
from ..outputs.assumed import with_assumed
from ..outputs.blinding import visible, with_blind_regions
from ..outputs.counted import Counted
from ..terminal import announce, progress_bar
from . import fitting
from .selecting import Frozen, Handed, select

if TYPE_CHECKING:
    from ...report.assembly import Drawings
    from .scoring import ScoreStage

#: The stages in order. A user's file with one of these names stops a run before it starts.
MAIN_OUTPUTS = {
    "select": ("cutflow.json", "selection.json", "histograms.root"),
    "train": ("model.safetensors", "training.json"),
    "score": ("classifier.json",),
    "limit": ("workspace.json", "limit.json", "inference.json", "results.json", "points.json"),
    "scan": ("scans.json", "diagnostics.json"),
    "report": ("report.html",),
}
ORDER = tuple(MAIN_OUTPUTS)
#: They are cached apart, so that a new style fits nothing again.
_FIGURES = {"limit": ["limit_figures"], "scan": ["scan_figures"]}
_DEVELOPMENT_NOTE = (
    "The fit leaves out the quarter of the simulated events on which the preset's settings were "
    "chosen, and scales up the rest."
)


def stages_up_to(last: str) -> tuple[str, ...]:
    return ORDER[: ORDER.index(last) + 1]


def read_inference(path: Path) -> Inference:
    return TypeAdapter(Inference).validate_json(path.read_bytes())


@dataclass
class Stages:
    datasets: Sequence[Dataset]
    recipe: RunRecipe
    cache: StageCache
    executor: Executor
    device: str
    #: Train even where bundled weights would serve.
    retrain: bool
    handed: Handed

    @property
    def config(self) -> Config:
        return self.recipe.config

    def up_to(self, last: str) -> dict[str, Path]:
        """Return the folder of each stage, and those of the figures that it comes with."""
        names = (name for stage in stages_up_to(last) for name in (stage, *_FIGURES.get(stage, ())))
        return {name: getattr(self, name) for name in names}

    def _stage(self, name: str, key: Any, fill: Callable[[Path], None]) -> Path:
        return self._kept(name, digest(key, code_digest("workflow")), fill)

    def remembered(self, name: str, function: Callable[..., None], *arguments: Any) -> Path:
        """Return the folder that a function of `fitting` fills, which is kept by its arguments."""
        key = value_digest(function, arguments, code_up_to("stats"))
        return self._kept(name, key, lambda folder: function(folder, self.executor, *arguments))

    def _kept(self, name: str, key: str, fill: Callable[[Path], None]) -> Path:
        def announced(folder: Path) -> None:
            announce(name)
            fill(folder)

        return self.cache.stage(name, key, announced)

    @cached_property
    def survey(self) -> Survey:
        with self.cache.chunks() as folder:
            return survey_files(self.datasets, self.recipe, folder, self.executor)

    @property
    def scores_on_workers(self) -> bool:
        """Whether workers score the events as they select them, which pays only on a cluster."""
        is_free = not (self.handed or self.device == "cuda")
        return is_free and self.executor.is_cluster and self.recipe.model_file is not None

    def _model_key(self, model_file: Path) -> str:
        return digest(file_digest(model_file), self.recipe.classifier_key, code_digest("models"))

    def _frozen(self) -> Frozen | None:
        if not (self.scores_on_workers and (model_file := self.recipe.model_file)):
            return None
        from ...models.storage import load
        from ..execution.scoring_jobs import Scoring, SelectAndScore

        scoring = Scoring(Shipped.of(load(model_file, self.recipe.classifier)), self.device)
        return Frozen(self._model_key(model_file), partial(SelectAndScore, scoring))

    @cached_property
    def selection(self) -> Selection:
        survey = self.survey
        with self.cache.chunks():
            selection = select(survey, self.executor, self.handed, self._frozen())
        self.recipe.require_filled(selection)
        return replace(with_blind_regions(selection), feature_marks=self.recipe.feature_marks)

    @cached_property
    def _left_out(self) -> set[str]:
        """The datasets whose development part enters no result."""
        survey, is_asked = self.survey, self.config.leave_out_development
        simulated = (d for d in survey.datasets if is_asked and d.kind != "data")
        return {d.name for d in simulated if any(map(survey.shard, survey.good(d)))}

    @property
    def fitted(self) -> Selection:
        return without_development(self.selection, self._left_out)

    def _shown(self, selection: Selection) -> Selection:
        stats = self.config.stats
        return with_assumed(visible(selection, unblind=stats.unblind), stats)

    @property
    def _visible(self) -> Selection:
        return self._shown(self.selection)

    @property
    def _needs_scores(self) -> bool:
        """Whether some histogram or region is known only once the events are scored."""
        return bool(self.recipe.definition.late_histograms or self.recipe.definition.late_regions)

    @property
    def _visible_with_scores(self) -> Selection:
        return self._shown(self.scoring.settled if self._needs_scores else self.selection)

    @property
    def _showing(self) -> Any:
        """All that decides how the selected events appear in the outputs."""
        stats = self.config.stats
        return self._labels, stats.luminosity_fb, stats.unblind, stats.assumed

    @cached_property
    def _events_key(self) -> str:
        # A file can also go bad while it is read, and be good again in the next run.
        skipped = self.selection.skipped if self.config.input.skip_bad_files else {}
        handed = {file: sorted(own) for file, own in self.handed.items()}
        return digest(self.survey.key, skipped, handed, self.scores_on_workers, self.recipe.notes)

    @property
    def _labels(self) -> Any:
        """What holds the labels of the axes, which the events' key leaves out."""
        definition = self.recipe.definition
        return definition.plots, definition.late_plots, definition.fit_regions

    @cached_property
    def select(self) -> Path:
        luminosity = self.config.stats.luminosity_fb

        def fill(folder: Path) -> None:
            writing.write_selection(folder / "outputs", self._visible, luminosity)
            writing.write_histograms(folder / "outputs", self._visible, luminosity)

        return self._stage("select", (self._events_key, self._showing), fill)

    @cached_property
    def train(self) -> Path:
        recipe = self.recipe
        # Without the workflow's code, so that a change to it trains nothing again.
        start = recipe.start_file and file_digest(recipe.start_file)
        method = digest(self.config.network, recipe.classifier_key, start, code_digest("models"))
        key = digest(self._events_key, method)

        def publish(model_file: Path, folder: Path) -> None:
            from ...models.storage import read_header

            writing.write_json(folder / "outputs/training.json", read_header(model_file).record)
            shutil.copyfile(model_file, folder / "outputs/model.safetensors")

        bundled = self._bundled_weights()
        # Once `train` has replaced them, a new histogram must not bring the bundled weights back.
        mark = "replaced", digest(bundled and bundled.name, method)
        is_replaced = self.retrain or self.cache.holds(*mark)
        if given := recipe.model_file or (None if is_replaced else bundled):
            name = "model" if recipe.model_file else "weights"
            return self._stage(name, file_digest(given), partial(publish, given))
        trained = self.cache.stage("train", key, lambda folder: publish(self._fit(method), folder))
        if bundled:
            self.cache.stage(*mark, lambda folder: None)
        return trained

    def _bundled_weights(self) -> Path | None:
        """Return the weights that were trained on these very events, if they can stand in."""
        if self.recipe.model_file or not self.recipe.trains_as_preset:
            return None
        bundled = bundled_weights(with_headline_only(self.datasets), self.config)
        return bundled if bundled and bundled.exists() else None

    def _fit(self, method: str) -> Path:
        """Train a model, which is cached by its events, so that a new histogram trains nothing."""
        from ...models.starting import started_from
        from ...models.storage import load, save
        from ...models.training import fit_folds
        from ...models.training_set import collect

        features = self.recipe.selection_settings.features
        events = collect(self.selection, self.config.network, features)
        if start_file := self.recipe.start_file:
            start = load(start_file)
            try:
                events = started_from(events, start)
            except ModelError as error:
                raise ModelError(f"The training cannot start from {start_file}. {error}") from error

        def fill(folder: Path) -> None:
            with progress_bar("Training") as progress:
                model = fit_folds(
                    self.recipe.classifier,
                    events,
                    device=self.device,
                    map_jobs=self.executor.map,
                    progress=progress,
                )
            save(model, folder / "model.safetensors")

        return self._kept("fit", digest(events.digest, method), fill) / "model.safetensors"

    @cached_property
    def scoring(self) -> ScoreStage:
        from ...models.storage import load, read
        from .scoring import ScoreStage

        model_file = self.recipe.model_file or self.train / "outputs/model.safetensors"
        classifier, key = self.recipe.classifier, self._model_key(model_file)
        # Once for each model, since that takes torch.
        self.cache.stage("checked", key, lambda _: load(model_file, classifier))
        model = read(model_file, classifier)
        if model.has_former_folds:
            from .former_folds import require_same_folds

            survey = self.survey
            with self.cache.chunks():
                require_same_folds(model, self.device, survey, self.executor)
        where = self.cache, self.executor, self.device
        return ScoreStage(self.fitted, self._left_out, model, key, *where, self.recipe)

    @cached_property
    def score(self) -> Path:
        is_frozen, stats = self.recipe.model_file is not None, self.config.stats

        def fill(folder: Path) -> None:
            from ...models.storage import save_scores

            scoring = self.scoring
            # Not an output, since it holds the scores of blinded data.
            save_scores(scoring.for_the_fit(), folder / "scores.npz")
            copy_outputs([scoring.summary(self.selection)], folder / "outputs")
            if self._needs_scores:
                shown = self._visible_with_scores
                writing.write_histograms(folder / "outputs", shown, stats.luminosity_fb)

        drawn = self._showing if self._needs_scores else None
        model = self._model_key(self.train / "outputs/model.safetensors")
        key = self._events_key, model, is_frozen, sorted(self._left_out), stats.binning.edges, drawn
        return self._stage("score", (key, self.recipe.definition.fit_regions), fill)

    @cached_property
    def _scores(self) -> Scores:
        from ...models.storage import load_scores

        scores = load_scores(self.score / "scores.npz")
        return fitting.without_labels(scores, self.recipe.definition.regions)

    @cached_property
    def _unfitted_controls(self) -> str | None:
        return unfitted_controls_note(self.datasets, self.config)

    @property
    def _fit_settings(self) -> StatsSettings:
        settings = replace(self.config.stats, scans=ScanGrids())
        return replace(settings, fit_control_regions=False) if self._unfitted_controls else settings

    @cached_property
    def _inference(self) -> Path:
        return self.remembered("inference", fitting.fit, self._scores, self._fit_settings)

    @cached_property
    def limit(self) -> Path:
        def fill(folder: Path) -> None:
            from ..outputs.plotted import write_predictions

            copy_outputs([self._inference], folder / "outputs")
            inference = read_inference(self._inference / "inference.json")
            shown, settings = self._visible_with_scores, self._fit_settings
            ours = (
                *writing.selection_notes(shown),
                headline_note(self.datasets, self._scores.hypotheses),
                self._unfitted_controls if shown.has_controls else None,
                _DEVELOPMENT_NOTE if self._left_out else None,
            )
            inference = replace(
                fitting.with_labels(inference, self.recipe.definition.regions),
                notes=tuple(filter(None, (*ours, *inference.notes))),
                estimates=writing.estimates_in(shown),
            )
            folder /= "outputs"
            writing.write_inference(folder, inference, self.recipe, self._inputs())
            writing.write_histograms(folder, shown, settings.luminosity_fb, inference)
            write_predictions(folder, shown, settings, inference)
            is_late = self.recipe.definition.has_late_items
            counted = self.scoring.scored if is_late else self.selection
            Counted.of(counted, None if settings.unblind else shown.regions).write(folder)

        config = replace(self.config, figures=FigureSettings())
        key = digest(self.score.name, self._labels, config, code_up_to("stats"))
        return self.cache.stage("limit", key, fill)

    def _inputs(self) -> dict[str, Any]:
        """List the files of the result, without their folders, which say who ran it and where."""
        return {
            dataset.name: {
                "metadata": dataset.metadata.model_dump(exclude_none=True),
                "files": [
                    {"name": Path(source.location).name, "uuid": self.survey.facts[source].uuid}
                    for source in dataset.sources
                    if source.location not in self.selection.skipped
                ],
            }
            for dataset in self.datasets
        }

    @cached_property
    def scan(self) -> Path:
        def fill(folder: Path) -> None:
            inference = read_inference(self._inference / "inference.json")
            arguments = self._scores, inference, self.config.stats
            copy_outputs([self.remembered("scans", fitting.scan, *arguments)], folder / "outputs")

        return self.cache.stage("scan", digest(self.limit.name), fill)

    @cached_property
    def look(self) -> FigureSettings:
        """How the figures look. Only what draws them may depend on it."""
        detector = writing.read_json(self.select / "outputs/selection.json")["detector"]
        campaigns = {each.name for each in self.recipe.campaigns.values()}
        return with_energy(self.config.figures, campaigns, detector)

    def _drawing(self, earlier: Iterable[Path], more: Any = None) -> str:
        """Return the key of a stage that draws the results of these others."""
        code = code_digest("report"), code_digest("workflow")
        return digest([folder.name for folder in earlier], self.look, code, more)

    def _paint(self, drawings: Drawings, folder: Path, look: FigureSettings) -> None:
        from .drawing import paint

        paint(self.cache, self.executor, drawings, folder, look)

    @cached_property
    def limit_figures(self) -> Path:
        results = self.limit / "outputs"

        def fill(folder: Path) -> None:
            from ..outputs.points import hypotheses_figures

            points = TypeAdapter(PointScan).validate_json((results / "points.json").read_bytes())
            inference = read_inference(results / "inference.json")
            self._paint(
                hypotheses_figures(points, inference), folder / "outputs/figures", self.look
            )

        return self.cache.stage("limit_figures", self._drawing([self.limit]), fill)

    @cached_property
    def scan_figures(self) -> Path:
        def fill(folder: Path) -> None:
            from ...report.figures.scans import scan_figures
            from ...report.final_states import published_for

            scans = TypeAdapter(Scans).validate_json(
                (self.scan / "outputs/scans.json").read_bytes()
            )
            inference = read_inference(self.limit / "outputs/inference.json")
            record = writing.read_json(self.limit / "outputs/results.json")
            detector = writing.read_json(self.select / "outputs/selection.json")["detector"]
            published = published_for(record, detector)
            drawings = scan_figures(scans, inference, published)
            self._paint(drawings, folder / "outputs/figures", self.look)

        return self.cache.stage("scan_figures", self._drawing([self.scan]), fill)

    def plots(self, last: str, remark: str = "") -> Path:
        """Draw the histograms that "select" or "score" has filled, with a page that has no fit."""
        earlier, stats = self.up_to(last).values(), self.config.stats

        def fill(folder: Path) -> None:
            from ...report.selection_page import write_selection_page
            from ..outputs.plotted import write_predictions

            shown = self._visible if last == "select" else self._visible_with_scores
            results, outputs = folder / "results", folder / "outputs"
            write_predictions(outputs, shown, stats)
            copy_outputs([*earlier, folder], results)
            write_selection_page(results, outputs, self.look, self._paint, remark)
            shutil.rmtree(results)

        sizes = stats.uncertainties, stats.beta, code_digest("stats")
        return self._kept("plots", self._drawing(earlier, (sizes, remark)), fill)

    @cached_property
    def report(self) -> Path:
        earlier = self.up_to("scan").values()

        def fill(folder: Path) -> None:
            from ...report.page import write_report

            copy_outputs(earlier, folder / "results")
            write_report(folder / "results", folder / "outputs", self.look, self._paint)
            shutil.rmtree(folder / "results")

        return self._kept("report", self._drawing(earlier), fill)
