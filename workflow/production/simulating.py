"""What `simulate` and `refit` do, once their options are parsed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...common.files import write_whole
from ...processors.settings import Variations
from ...simulation.definitions import ALL_PROCESSES, PAPER_PROCESSES, load_process
from ...simulation.detectors import PAPER, load_detector
from ...simulation.generators import Generators
from ...simulation.importance import BUNDLED, load_importance
from ...simulation.production import simulate
from ...simulation.reach import unchecked_cuts
from ...simulation.shard_job import Recipe
from .. import terminal
from ..errors import WorkflowError
from ..executors import Executor

if TYPE_CHECKING:
    from ..config import Config


def run_simulation(
    executor: Executor,
    process: Sequence[str] = (),
    events: int | None = None,
    detector: str = PAPER.name,
    pile_up_met: float | None = None,
    importance: Path = BUNDLED,
    output: Path = Path("simulated"),
    pilot: bool = False,
) -> Path:
    """Returns the fileset."""
    names = process or (PAPER_PROCESSES if detector == PAPER.name else ALL_PROCESSES)
    processes = [load_process(name) for name in dict.fromkeys(names)]
    for definition in processes:
        if keys := unchecked_cuts(definition):
            terminal.say(
                f"{definition.name}: no selection is checked against {', '.join(keys)} of its "
                "run_card. Yields lack what these cuts remove.",
                stderr=True,
            )
    recipe = Recipe(
        load_detector(detector, pile_up_met), load_importance(importance.expanduser()), pilot
    )
    if not executor.scheduler and not executor.client and executor.name != "casa":
        Generators().versions()  # one clear error, and not one for each shard
    production = simulate(processes, output.expanduser().resolve(), recipe, executor.run, events)
    terminal.say(f"Made {len(production.made)} shard(s). Fileset: {production.fileset}")
    if production.failed:
        listing = "".join(f"\n  {name}: {cause}" for name, cause in production.failed.items())
        raise WorkflowError(f"These shards failed and are not counted:{listing}")
    return production.fileset


def run_refit(
    executor: Executor, config: Config, output: Path = Path("refitted"), **simulation: Any
) -> None:
    from ..pipeline import Analysis
    from .refitting import fit_importance
    from .worth import worth_by_file

    output = output.expanduser().resolve()
    target = output / "importance.json"
    if target.exists():
        load_importance(target)  # so that a file of the user's own is never replaced
        simulation.setdefault("importance", target)
    simulation.setdefault("detector", "hl-lhc" if config.preset == "hl-lhc" else PAPER.name)
    fileset = run_simulation(executor, output=output / "pilot", pilot=True, **simulation)

    unvaried = Variations(jet_energy_scale=0, b_tag=0)
    nominal = replace(config, variations=unvaried, leave_out_development=False)
    analysis = Analysis(nominal, fileset=fileset, output=output / "results", executor=executor)
    worth = worth_by_file(analysis.select(), analysis.score(), nominal)
    terminal.say("Fitting the importance")
    write_whole(target, fit_importance(worth).model_dump_json().encode() + b"\n")
    terminal.say(f"Use it with: simulate --importance {target}")
