"""The analysis, for the command line and for notebooks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

from ..models.result import Scores
from ..processors.result import Selection
from ..stats.result import Inference, Scans
from ..stats.scans.result import PointScan
from .errors import WorkflowError
from .execution.cache import StageCache, digest, outputs_of
from .execution.executors import Executor
from .inputs.campaigns import luminosity_shares, require_whole_campaigns
from .inputs.config import PRESETS, Config, changed_config
from .inputs.fileset import BUNDLED, joined_datasets
from .inputs.hypotheses import with_headline_only
from .inputs.labels import require_labels, with_energy
from .inputs.overrides import require_effect
from .inputs.recipe import RunRecipe
from .inputs.survey import Survey
from .outputs.folder import OutputFolder
from .stages import exporting
from .stages.chain import MAIN_OUTPUTS, ORDER, Stages, read_inference, stages_up_to
from .stages.selecting import Handed
from .stages.varying import changes_of, scan_setting, write_variation
from .terminal import say

if TYPE_CHECKING:
    from ..processors.processor import HiggsPairProcessor


class Analysis:
    """The whole chain. Each method runs the stages that are missing or stale, and updates `output`.

    `definition` lists items that are added to the preset's, or replace them. `model` is the path
    of a trained model, or "bundled", to use in place of training. `fileset` is the path of a coffea
    fileset, "bundled", or a list of them. `start_from` is a model too, from which the training then
    [goes on](classifiers.md#train-on-other-events-first).

    >>> from hh_analysis import Analysis, Cut, Executor
    >>> boosted = Cut("pt_bb", lambda events: events.bb.pt, above=250)
    >>> analysis = Analysis(
    ...     definition=[boosted], fileset=signal_fileset, executor=Executor("iterative")
    ... )
    >>> [row.cut for row in analysis.select().cutflow["hh"]][-2:]
    ['m_bb', 'pt_bb']
    """

    def __init__(
        self,
        config: Config | None = None,
        *,
        definition: Sequence[Any] = (),
        model: str | Path | None = None,
        fileset: str | Path | Sequence[str | Path] = BUNDLED,
        output: str | Path = "results",
        executor: Executor | None = None,
        device: str = "auto",
        start_from: str | Path | None = None,
    ) -> None:
        config = config or Config()
        self.filesets = [fileset] if isinstance(fileset, str | Path) else list(fileset)
        self.datasets = joined_datasets(self.filesets, config)
        self.recipe = RunRecipe.of(config, list(definition), model, self.datasets, start_from)
        self.config, self._asked_config = self.recipe.config, config
        regions = (region.name for region in self.recipe.definition.regions)
        categories = "all", "other", *self.recipe.definition.built_in.split_names, *regions
        require_labels(self.recipe.added, config.figures, self.datasets, categories)
        self.output = Path(output).expanduser().resolve()
        if self.recipe.start_file and self.recipe.start_file.resolve().parent == self.output:
            raise WorkflowError(
                f"The training would replace {start_from}, which it starts from. Choose another "
                "--output."
            )
        self.executor = executor or Executor()
        self.device = device
        self._handed: Handed = {}
        self._given: Any = {
            "definition": list(definition),
            "model": model,
            "fileset": self.filesets,
            "start_from": start_from,
        }

    def _lack_for_a_fit(self) -> str | None:
        """Say what the fileset lacks for a training or a fit, or return None."""
        fitted = with_headline_only(self.datasets)
        if not any(d.kind == "signal" and d.metadata.kappa_lambda == 1 for d in fitted):
            return 'no dataset with "signal": true at κλ = 1'
        return None if any(d.kind == "background" for d in self.datasets) else "no background"

    def _require_datasets_for(self, last: str) -> None:
        if last not in ORDER:
            raise WorkflowError(f"The stage must be one of {', '.join(ORDER)}, not {last}.")
        name = f"The fileset {' + '.join(map(str, self.filesets))}"
        if self.config.stats.unblind and not any(d.kind == "data" for d in self.datasets):
            raise WorkflowError(f"{name} has no data to unblind.")
        if last == "train" and self.recipe.model_file:
            raise WorkflowError("train makes a model, so it cannot be given one with --model.")
        backgrounds = {dataset.process for dataset in self.datasets if dataset.kind == "background"}
        simulated = {n for d in self.datasets if d.kind != "data" for n in d.process_names}
        self.recipe.definition.require_processes(simulated, backgrounds)
        luminosity_shares(self.datasets, self.config)
        # A frozen model can score any events.
        if last == "select" or (last == "score" and self.recipe.model_file):
            return
        if lack := self._lack_for_a_fit():
            raise WorkflowError(f"{name} has {lack}; only select and report can run.")
        require_whole_campaigns(self.datasets, self.config)
        # A fileset may lack a process that only the preset emphasises.
        own = self.config.network.emphasis.keys() - PRESETS[self.config.preset].network.emphasis
        trained = {} if self.recipe.model_file else {"network.emphasis": own}
        self.config.stats.uncertainties.require_processes(backgrounds, trained)

    def _recipe_for(self, config: Config) -> RunRecipe:
        definition, model, start = (
            self._given[key] for key in ("definition", "model", "start_from")
        )
        return RunRecipe.of(config, definition, model, self.datasets, start)

    def _without_tracks(self, lacking: Sequence[str]) -> RunRecipe:
        """Return the recipe of a run in which these datasets have a file without tracks."""
        listing = ", ".join(lacking[:3]) + (f" and {len(lacking) - 3} more" if lacking[3:] else "")
        cause = f"files of {listing} have no tracks, or none that can be told from pile-up"
        if (model := self._given["model"]) not in (None, BUNDLED):
            raise WorkflowError(f"The model {model} needs tracks, but {cause}.")
        recipe = self._recipe_for(replace(self.config, tracks="none"))
        return replace(recipe, notes=(f"The run uses no tracks at all, since {cause}.",))

    def _fresh_stages(self, *, retrain: bool = False) -> Stages:
        if not self.recipe.is_current:
            self.recipe = self._recipe_for(self._asked_config)
        rest = StageCache(self.output), self.executor, self.device, retrain, self._handed
        stages = Stages(self.datasets, self.recipe, *rest)
        # With tracks in only some files, a classifier would tell the samples apart by that.
        if self.config.tracks != "none" and (lacking := stages.survey.without_tracks):
            return Stages(self.datasets, self._without_tracks(lacking), *rest)
        return stages

    @property
    def _bands(self) -> dict[str, str]:
        """Return a key of the uncertainties that a page without a fit shows; its stages lack it."""
        return {"bands": digest(self.config.stats.uncertainties, self.config.stats.beta)}

    def _publish(self, folder: OutputFolder, made: Mapping[str, Path]) -> None:
        # The model may be an earlier run's output in this very folder.
        inputs = [self.recipe.model_file] if self.recipe.model_file else []
        folder.publish_stages(made, self._bands if "limit" in made else {}, inputs)

    @contextmanager
    def _stages(self, last: str) -> Iterator[Stages]:
        self._require_datasets_for(last)
        folder = OutputFolder(self.output)
        names = [name for stage in stages_up_to(last) for name in MAIN_OUTPUTS[stage]]
        with folder.locked(names), self.executor:
            stages = self._fresh_stages(retrain=last == "train")
            made = stages.up_to(last)
            self._publish(folder, made)
            yield stages

    def _draw(self, last: str, remark: str = "") -> dict[str, Path]:
        """Run up to "select" or "score", and draw the histograms that are known by then."""
        self._require_datasets_for(last)
        folder = OutputFolder(self.output)
        names = [name for stage in (*stages_up_to(last), "report") for name in MAIN_OUTPUTS[stage]]
        with folder.locked(names), self.executor:
            stages = self._fresh_stages()
            made, plots = stages.up_to(last), stages.plots(last, remark)
            self._publish(folder, made)
            # What a fit of the same events has written says more, and so stays.
            drawn = outputs_of([plots])
            if "limit" in folder.stages:
                del drawn["predictions.json"]
            if "report" not in folder.stages:
                folder.add(drawn, self._bands)
            return made | {"plots": plots}

    def run(self, last: str = "report") -> dict[str, Path]:
        """Return each stage's cached folder, up to `last` or "plots". "train" always trains."""
        if last == "plots":
            return self._draw("select")
        if last == "report" and (lack := self._lack_for_a_fit()):
            remark = f"The fileset has {lack}, so there is no fit."
            say(remark, stderr=True)
            return self._draw("score" if self.recipe.model_file else "select", remark)
        with self._stages(last) as stages:
            return stages.up_to(last)

    def select(self) -> Selection:
        """Return the cutflow, the histograms and the selected events. They are not blinded."""
        with self._stages("select") as stages:
            return stages.selection

    def plots(self) -> Path:
        """Return the path of a page with the histograms and the cutflow. It trains nothing."""
        self.run("plots")
        return self.output / "report.html"

    def score(self) -> Scores:
        """Return each selected event's score and weight. They are not blinded."""
        from ..models.storage import load_scores

        with self._stages("score") as stages:
            scores = load_scores(stages.score / "scores.npz")
            return stages.scoring.whole() if scores.is_condensed else scores

    def limit(self) -> Inference:
        """Return the workspace, the limit and the significance of the headline signal."""
        return read_inference(self.run("limit")["limit"] / "outputs/inference.json")

    def hypotheses(self) -> PointScan:
        """Return the limit of every signal hypothesis."""
        saved = self.run("limit")["limit"] / "outputs/points.json"
        return TypeAdapter(PointScan).validate_json(saved.read_bytes())

    def scan(self) -> Scans:
        """Return how the result depends on μ, luminosity, the couplings and each nuisance."""
        saved = self.run("scan")["scan"] / "outputs/scans.json"
        return TypeAdapter(Scans).validate_json(saved.read_bytes())

    def report(self) -> Path:
        """Return the path of the page. Without a signal or a background, it is that of `plots`."""
        self.run("report")
        return self.output / "report.html"

    def export(self, *formats: str, branches: Sequence[str] = ()) -> exporting.Exported:
        """Return the files and notes of these [formats](export.md), such as "datacard", or of all.

        The table of events also gets these `branches` of the input files.
        """
        parts = exporting.stages_for(formats, self.recipe.classifier)
        branches = tuple(dict.fromkeys([branches] if isinstance(branches, str) else branches))
        if branches and "parquet" not in parts:
            raise WorkflowError("Only the format parquet holds branches.")
        last = "scan" if "hepdata" in parts else "train" if parts == ["onnx"] else "limit"
        try:
            is_given = last == "train" and self.recipe.model_file
            self._require_datasets_for("select" if is_given else last)
        except WorkflowError:
            if not {*parts} <= {"parquet", "onnx"}:
                raise
            self._require_datasets_for(last := "score")
        names = [f"{exporting.FOLDER}/{n}" for part in parts for n in exporting.MAIN_OUTPUTS[part]]
        folder = OutputFolder(self.output)
        earlier = [name for stage in stages_up_to(last) for name in MAIN_OUTPUTS[stage]]
        with folder.locked([*earlier, *names]), self.executor:
            stages = self._fresh_stages()
            made = stages.up_to(last)
            exports = exporting.Exports(stages, last != "score", branches)
            made |= {part: getattr(exports, part) for part in parts}
            self._publish(folder, made)
            notes = (note for part in parts for note in exporting.notes_in(made[part]))
            return exporting.Exported(tuple(self.output / name for name in names), tuple(notes))

    def vary(
        self,
        key: str,
        values: Sequence[Any],
        *,
        preset_config: Callable[[Any], Config] | None = None,
    ) -> PointScan:
        """Return the limit at each value of a key like "selection.met", or else an `error`.

        The key "preset" needs `preset_config`, which gives the config for a preset's name.
        """

        def stages_at(value: Any) -> Stages:
            if key == "preset" and preset_config:
                config = preset_config(value)
            else:
                config = changed_config(self.config, changes_of(key, value))
            where: Any = {"output": self.output, "executor": self.executor, "device": self.device}
            analysis = Analysis(config, **self._given, **where)
            analysis._require_datasets_for("limit")
            require_effect(changes_of(key, value), analysis.recipe, analysis.datasets)
            return analysis._fresh_stages()

        folder = OutputFolder(self.output)
        with folder.locked(["points.json", "points.csv"]), self.executor:
            scan = scan_setting(key, values, stages_at, StageCache(self.output), self.executor)
            with folder.scratch("made") as made:
                campaigns = {each.name for each in self.recipe.campaigns.values()}
                look = with_energy(self.config.figures, campaigns, None)
                write_variation(made / "outputs", scan, self.config.stats, look)
                model = self.recipe.model_file
                folder.publish_scan(outputs_of([made]), [model] if model else [])
        return scan

    def _survey(self) -> Survey:
        self._require_datasets_for("select")
        with OutputFolder(self.output).locked(()), self.executor:
            return self._fresh_stages().survey

    def coffea_fileset(self) -> dict[str, Any]:
        """Return the files, with whole paths and their trees, for coffea's own `Runner`."""
        from .stages.handover import fileset_for

        return fileset_for(self._survey())

    def processor(self) -> HiggsPairProcessor:
        """Return the processor to run on them."""
        from .stages.handover import processor_for

        return processor_for(self._survey())

    def accept(self, output: Mapping[str, Any]) -> Selection:
        """Take that `Runner`'s output. The other methods then go on from it, and read no event."""
        from .stages.handover import handed_chunks

        self._handed = handed_chunks(self._survey(), output)
        return self.select()
