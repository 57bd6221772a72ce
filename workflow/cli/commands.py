"""What each command does, once its options are parsed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .. import terminal
from ..cache import outputs_of
from ..errors import WorkflowError
from ..executors import Executor
from ..publishing.output_folder import OutputFolder
from .options import take, take_executor


def run_analysis(stage: str, options: dict[str, Any]) -> None:
    from ..config import load_config
    from ..pipeline import Analysis
    from ..publishing.outputs import read_json

    executor = take_executor(options)
    where = take(options, "fileset", "output", "device")
    changes = {"input": take(options, "xcache", "skip_bad_files")}
    changes |= take(options, luminosity_fb="luminosity")
    config = load_config(options.pop("config", None), **changes, **options)
    analysis = Analysis(config, executor=executor, **where)

    # From the cache, since a waiting run may already be replacing the published files.
    made = outputs_of(analysis.run(stage).values())
    summary = read_json(made["selection.json"])
    terminal.show_selection(read_json(made["cutflow.json"]), summary)
    if "results.json" in made:
        terminal.show_results(read_json(made["results.json"]), read_json(made["limit.json"]))
    else:
        terminal.show_notes(summary)
    terminal.say(f"Results: {analysis.output / ('report.html' if stage == 'report' else '')}")


def run_workspace(
    executor: Executor,
    workspace: Sequence[Path],
    patch: Sequence[Path] = (),
    measurement: str | None = None,
    output: Path = Path("results"),
    **statistics: Any,
) -> None:
    from ...stats.limits import workspace_limit
    from ...stats.settings import StatsSettings
    from ..publishing.outputs import write_limit

    try:
        settings = StatsSettings(**statistics)
    except ValueError as error:
        raise WorkflowError(str(error)) from error
    workspace, patch = ([path.expanduser() for path in paths] for paths in (workspace, patch))
    folder = OutputFolder(output.expanduser().resolve())
    with folder.locked(["limit.json"]), folder.scratch("limit") as made:
        limit = workspace_limit(
            workspace,
            patch,
            cl=settings.cl,
            measurement=measurement,
            toys=settings.toys,
            seed=settings.seed,
            map_jobs=executor.map,
        )
        terminal.say(f"Measurement: {limit.measurement}")
        terminal.show_notes(asdict(limit))
        terminal.show_limit(asdict(limit))
        write_limit(made, limit)
        files = {path.name: path for path in made.iterdir()}
        removed = folder.publish(files, inputs=[*workspace, *patch])
    if "cutflow.json" in removed:
        terminal.say(
            f"This replaces an analysis' results in {folder.path}. Its command restores them."
        )
