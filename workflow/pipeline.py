"""The analysis, for the command line and for notebooks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pydantic import TypeAdapter

from ..models.result import Scores
from ..processors.result import Selection
from ..stats.result import Inference, Scans
from .cache import StageCache, outputs_of
from .config import Config
from .errors import WorkflowError
from .executors import Executor
from .inputs.hypotheses import one_hypothesis
from .inputs.joining import BUNDLED, joined_datasets
from .publishing.output_folder import OutputFolder
from .stages import MAIN_OUTPUTS, ORDER, Stages, read_inference, stages_up_to


class Analysis:
    """Each method runs the stages that are missing or stale, and updates the output folder."""

    def __init__(
        self,
        config: Config | None = None,
        *,
        fileset: str | Path | Sequence[str | Path] = BUNDLED,
        output: str | Path = "results",
        executor: Executor | None = None,
        device: str = "auto",
    ) -> None:
        self.config = config or Config()
        self.filesets = [fileset] if isinstance(fileset, str | Path) else list(fileset)
        self.datasets = joined_datasets(self.filesets, self.config)
        self.output = Path(output).expanduser().resolve()
        self.executor = executor or Executor()
        self.device = device

    def _require_datasets_for(self, last: str) -> None:
        if last not in ORDER:
            raise WorkflowError(f"The stage must be one of {', '.join(ORDER)}, not {last}.")
        name = f"The fileset {' + '.join(map(str, self.filesets))}"
        if self.config.stats.unblind and not any(d.kind == "data" for d in self.datasets):
            raise WorkflowError(f"{name} has no data to unblind.")
        if last == "select":
            return
        fitted, _ = one_hypothesis(self.datasets)
        if not any(d.kind == "signal" and d.metadata.kappa_lambda == 1 for d in fitted):
            raise WorkflowError(
                f'{name} has no dataset with "signal": true at κλ = 1; only select can run.'
            )
        backgrounds = {dataset.process for dataset in fitted if dataset.kind == "background"}
        if not backgrounds:
            raise WorkflowError(f"{name} has no background; only select can run.")
        self.config.stats.uncertainties.require_processes(backgrounds)

    @contextmanager
    def _stages(self, last: str) -> Iterator[Stages]:
        self._require_datasets_for(last)
        folder = OutputFolder(self.output)
        names = [name for stage in stages_up_to(last) for name in MAIN_OUTPUTS[stage]]
        with folder.locked(names), self.executor:
            cache = StageCache(self.output)
            stages = Stages(
                self.datasets, self.config, cache, self.executor, self.device, last == "train"
            )
            made = stages.up_to(last)
            folder.publish(outputs_of(made.values()), {s: path.name for s, path in made.items()})
            yield stages

    def run(self, last: str = "report") -> dict[str, Path]:
        """Returns each stage's folder in the cache. With "train", bundled weights are not used."""
        with self._stages(last) as stages:
            return stages.up_to(last)

    def select(self) -> Selection:
        with self._stages("select") as stages:
            return stages.selection

    def score(self) -> Scores:
        from ..models.storage import load_scores

        return load_scores(self.run("score")["score"] / "scores.npz")

    def limit(self) -> Inference:
        return read_inference(self.run("limit")["limit"] / "outputs/inference.json")

    def scan(self) -> Scans:
        saved = self.run("scan")["scan"] / "outputs/scans.json"
        return TypeAdapter(Scans).validate_json(saved.read_bytes())

    def report(self) -> Path:
        self.run("report")
        return self.output / "report.html"
