"""What each command does, once its options are parsed."""

from __future__ import annotations

from typing import Any

from .. import terminal
from ..cache import outputs_of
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
