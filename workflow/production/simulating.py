"""What `simulate` and `refit` do, once their options are parsed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...common.files import write_whole
from ...processors.settings import Variations
from ...simulation.definitions import ALL_PROCESSES, PAPER_PROCESSES, load_process
from ...simulation.detectors import load_detector
from ...simulation.generators import Generators
from ...simulation.importance import bundled_importance, load_importance
from ...simulation.plans import load_plan
from ...simulation.production import simulate
from ...simulation.reach import unchecked_cuts
from ...simulation.shard_job import Recipe
from .. import terminal
from ..errors import WorkflowError
from ..execution.executors import Executor

if TYPE_CHECKING:
    from ..inputs.config import Config


def run_simulation(
    executor: Executor,
    process: Sequence[str] = (),
    events: int | None = None,
    detector: str = "paper",
    pile_up_met: float | None = None,
    importance: Path | None = None,
    plan: str | None = None,
    output: Path = Path("simulated"),
    pilot: bool = False,
) -> Path:
    """Make the shards that `output` lacks, and return the path of their fileset."""
    planned = load_plan(plan) if plan else None
    if planned:
        detector, processes = planned.detector, planned.only(process)
    else:
        names = process or (PAPER_PROCESSES if detector == "paper" else ALL_PROCESSES)
        processes = tuple(load_process(name, detector) for name in dict.fromkeys(names))
    for definition in processes:
        if keys := unchecked_cuts(definition):
            terminal.say(
                f"{definition.name}: no selection is checked against {', '.join(keys)} of its "
                "run_card. Yields lack what these cuts remove.",
                stderr=True,
            )
    importance = (importance or bundled_importance(detector)).expanduser()
    recipe = Recipe(load_detector(detector, pile_up_met), load_importance(importance), pilot)
    if not executor.scheduler and not executor.client and executor.name != "casa":
        Generators().versions()  # one clear error, and not one for each shard
    output = output.expanduser().resolve()
    production = simulate(processes, output, recipe, executor.run, planned or events)
    terminal.say(f"Made {len(production.made)} shard(s). Fileset: {production.fileset}")
    if production.failed:
        listing = "".join(f"\n  {name}: {cause}" for name, cause in production.failed.items())
        raise WorkflowError(f"These shards failed and are not counted:{listing}")
    return production.fileset


def run_refit(
    executor: Executor,
    config: Config,
    output: Path = Path("refitted"),
    model: str | None = None,
    **simulation: Any,
) -> None:
    """Simulate pilot shards, score them, and write the importance that is fitted to them."""
    from ..pipeline import Analysis
    from .refitting import fit_importance
    from .worth import worth_by_file

    output = output.expanduser().resolve()
    target = output / "importance.json"
    if target.exists():
        load_importance(target)  # so that a file of the user's own is never replaced
        simulation.setdefault("importance", target)
    simulation.setdefault("detector", "hl-lhc" if config.preset == "hl-lhc" else "paper")
    fileset = run_simulation(executor, output=output / "pilot", pilot=True, **simulation)

    unvaried = Variations(jet_energy_scale=0, b_tag=0)
    nominal = replace(config, variations=unvaried, leave_out_development=False)
    results = output / "results"
    analysis = Analysis(nominal, model=model, fileset=fileset, output=results, executor=executor)
    worth = worth_by_file(analysis.select(), analysis.score(), nominal)
    terminal.say("Fitting the importance")
    write_whole(target, fit_importance(worth).model_dump_json().encode() + b"\n")
    terminal.say(f"Use it with: simulate --importance {target}")
