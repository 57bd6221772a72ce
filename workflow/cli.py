"""The command line. Everything heavy is imported by the command that needs it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from models.errors import ModelError
from processors.errors import InputError
from simulation.errors import SimulationError
from stats.errors import StatsError
from workflow.errors import WorkflowError

Command = Callable[..., None]

_FILE: dict[str, Any] = {"type": click.Path(path_type=Path, readable=False), "metavar": "FILE"}
_FOLDER: dict[str, Any] = {"type": click.Path(path_type=Path, file_okay=False), "metavar": "DIR"}
_WORKERS = click.option(
    "--workers", type=click.IntRange(1), metavar="N", help="Local processes.  [default: all cores]"
)
_OPTIONS = (
    click.option(
        "--executor",
        type=click.Choice(["futures", "iterative", "dask", "casa"]),
        help="Where events are selected.  [default: futures]",
    ),
    _WORKERS,
    click.option("--scheduler", metavar="ADDRESS", help="A dask scheduler to join."),
    click.option("--fileset", **_FILE, help="coffea JSON.  [default: the bundled samples]"),
    click.option("--config", **_FILE, help="TOML that changes the preset."),
    click.option("--preset", type=click.Choice(["paper", "extended"]), help="[default: paper]"),
    click.option("--luminosity", type=float, metavar="FB", help="In fb⁻¹.  [default: 3000]"),
    click.option(
        "--beta", type=float, metavar="FRACTION", help="Background uncertainty.  [default: 0.1]"
    ),
    click.option("--cl", type=float, metavar="LEVEL", help="Confidence level.  [default: 0.95]"),
    click.option("--output", **_FOLDER, help="Results and their cache.  [default: results]"),
    click.option(
        "--device",
        type=click.Choice(["auto", "cpu", "cuda"]),
        help="Where the network runs.  [default: auto]",
    ),
    click.option("--xcache", metavar="URL", help="Read root:// files through this cache."),
    click.option("--skip-bad-files", is_flag=True, help="Go on without unreadable files."),
    click.option("--unblind", is_flag=True, help="Use data above the working point."),
    click.option("--inject", type=float, metavar="MU", help="Fit pseudo-data with this signal."),
    click.option("--toys", type=int, metavar="N", help="Check the limit with N toys."),
)
_STAGE_HELP = {
    "select": "Apply the cuts, fill histograms and build graphs.",
    "train": "Train the networks, even where bundled weights exist.",
    "score": "Score every selected event with the network that never saw it.",
    "scan": "Scan μ, luminosity and κλ, and rank the nuisances.",
    "report": "Draw the figures and write report.html.",
}


def _analysis_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def _given(context: click.Context | None) -> dict[str, Any]:
    """The options that the user typed, before or after the subcommand."""
    if context is None:
        return {}
    typed = {
        name: value
        for name, value in context.params.items()
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE
    }
    return _given(context.parent) | typed


def _only(options: dict[str, Any], allowed: set[str], command: str) -> dict[str, Any]:
    if unused := sorted(options.keys() - allowed):
        raise click.UsageError(f"--{unused[0].replace('_', '-')} has no effect on {command}.")
    return options


@click.group(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
@_analysis_options
@click.pass_context
def cli(context: click.Context, /, **_: Any) -> None:
    """Search for Higgs pairs in bb WW* → 2b + 2ℓ + MET.

    With no command, every stage runs. A command runs its stage, after any earlier ones that are
    missing or stale.
    """
    if context.invoked_subcommand is None:
        _run("report")


def _run(stage: str) -> None:
    from workflow.commands import run_analysis

    run_analysis(stage, _given(click.get_current_context()))


for _stage, _help in _STAGE_HELP.items():
    cli.command(_stage, help=_help)(_analysis_options(lambda stage=_stage, **_: _run(stage)))


@cli.command()
@_analysis_options
@click.option("--workspace", **_FILE, help="Fit this pyhf workspace instead of the analysis.")
@click.option("--patch", **_FILE, help="A JSON patch to apply to the workspace.")
@click.pass_context
def limit(context: click.Context, /, workspace: Path | None, patch: Path | None, **_: Any) -> None:
    """Build the workspace and find the CLs limit."""
    if workspace is not None:
        from workflow.commands import run_workspace

        allowed = {"workspace", "patch", "cl", "output", "toys", "workers"}
        run_workspace(**_only(_given(context), allowed, "limit --workspace"))
    elif patch is not None:
        raise click.UsageError("--patch needs --workspace.")
    else:
        _run("limit")


@cli.command()
@click.option(
    "--process",
    multiple=True,
    metavar="NAME",
    help="A built-in process or a .toml file; may be repeated.  [default: all eight]",
)
@click.option(
    "--events",
    type=click.IntRange(1),
    metavar="N",
    help="MadGraph events that each process should have in all.  [default: one shard per slice]",
)
@_WORKERS
@click.option("--output", **_FOLDER, help="Shards and their fileset.  [default: simulated]")
@click.pass_context
def simulate(context: click.Context, /, **_: Any) -> None:
    """Make events with MadGraph, Pythia and Delphes."""
    from workflow.commands import run_simulation

    run_simulation(**_only(_given(context), {"process", "events", "workers", "output"}, "simulate"))


def main() -> None:
    try:
        cli()
    except (WorkflowError, InputError, ModelError, StatsError, SimulationError, OSError) as error:
        from workflow.terminal import say

        say(f"Error: {error}", stderr=True)
        sys.exit(1)
