"""The command line. Everything heavy is imported by the command that needs it."""

from __future__ import annotations

import sys
from typing import Any

import click

from ...common.errors import AnalysisError
from ..execution.garbage import collect_rarely
from . import simulating as simulating_cli
from .combining import combination
from .options import (
    FILE,
    FOLDER,
    StrictGroup,
    executor_options,
    given,
    together,
)
from .workspaces import run_workspace, takes_workspace, workspace_options

_analysis_options = together(
    executor_options,
    click.option(
        "--fileset",
        multiple=True,
        metavar="FILE|bundled",
        help="coffea JSON, or bundled:resonances; several are joined.  [default: bundled]",
    ),
    click.option("--config", **FILE, help="TOML that changes the preset."),
    click.option("--analysis", **FILE, help="Python file with your own cuts, histograms and more."),
    click.option("--model", metavar="FILE|bundled", help="A trained model, in place of training."),
    click.option(
        "--start-from", metavar="FILE|bundled", help="A trained network to train further."
    ),
    click.option(
        "--preset",
        type=click.Choice(["paper", "extended", "hl-lhc", "bbyy", "blank"]),
        help="[default: paper]",
    ),
    click.option("--luminosity", type=float, metavar="FB", help="In fb⁻¹.  [default: 3000]"),
    click.option(
        "--beta", type=float, metavar="FRACTION", help="Background uncertainty.  [default: 0.1]"
    ),
    click.option("--cl", type=float, metavar="LEVEL", help="Confidence level.  [default: 0.95]"),
    click.option("--output", **FOLDER, help="Results and their cache.  [default: results]"),
    click.option(
        "--device",
        type=click.Choice(["auto", "cpu", "cuda"]),
        help="Where the network runs.  [default: auto]",
    ),
    click.option("--xcache", metavar="URL", help="Read root:// files through this cache."),
    click.option("--skip-bad-files", is_flag=True, help="Go on without unreadable files."),
    click.option("--unblind", is_flag=True, help="Use the data at high scores too."),
    click.option("--inject", type=float, metavar="MU", help="Fit pseudo-data with this signal."),
    click.option("--toys", type=int, metavar="N", help="Check the limit with N toys."),
)
_STAGE_HELP = {
    "select": "Apply the cuts, build graphs, and draw the histograms.",
    "train": "Train the classifier, even where bundled weights exist.",
    "score": "Score every selected event with the classifier that never saw it.",
}


@click.group(
    cls=StrictGroup,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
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
    from .commands import run_analysis

    run_analysis(stage, given())


for _stage, _help in _STAGE_HELP.items():
    cli.command(_stage, help=_help)(_analysis_options(lambda stage=_stage, **_: _run(stage)))


@cli.command()
@_analysis_options
@workspace_options
def limit(**_: Any) -> None:
    """Build the workspace and find the CLs limit."""
    (run_workspace if takes_workspace() else _run)("limit")


@cli.command()
@_analysis_options
@workspace_options
@click.option("--vary", metavar="KEY=VALUE,…", help="Find the limit at each value of a setting.")
def scan(**_: Any) -> None:
    """Scan μ, luminosity and the couplings and check the fit, or a patchset or a setting."""
    from .commands import run_variation

    if takes_workspace():
        run_workspace("scan")
    elif "vary" in given():
        run_variation(given())
    else:
        _run("scan")


@cli.command()
@_analysis_options
@click.option("--from", **FOLDER, help="Draw these stored results again, of any release.")
def report(**_: Any) -> None:
    """Draw the figures and write report.html."""
    from .commands import run_redrawing

    if "from" in given():
        run_redrawing(given(only=("from", "output"), command="report --from"))
    else:
        _run("report")


@cli.command()
@_analysis_options
@click.option(
    "--format",
    type=click.Choice(["parquet", "hepdata", "histfactory", "datacard", "onnx"]),
    multiple=True,
    help="It may be repeated.  [default: all]",
)
@click.option(
    "--branch",
    metavar="NAME",
    multiple=True,
    help="A branch of the input files to add to events.parquet. It may be repeated.",
)
def export(**_: Any) -> None:
    """Write the events, the likelihood, the results and the network for other tools."""
    from .commands import run_export

    run_export(given())


for _command in (combination, *simulating_cli.COMMANDS):
    cli.add_command(_command)


def main() -> None:
    collect_rarely()
    try:
        cli()
    except AnalysisError as error:
        _fail(str(error))
    except OSError as error:
        paths = " → ".join(str(path) for path in (error.filename, error.filename2) if path)
        _fail(f"{paths}: {error.strerror}" if paths else str(error))
    except MemoryError:
        _fail("There is not enough memory. The same command carries on from here.")


def _fail(message: str) -> None:
    from ..terminal import say

    say(f"Error: {message}", stderr=True)
    sys.exit(1)
