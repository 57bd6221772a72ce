"""The commands that make events. Everything heavy is imported by the command that needs it."""

from __future__ import annotations

from typing import Any

import click

from .options import FILE, FOLDER, executor_options, given, take, take_executor, together

_simulation_options = together(
    click.option(
        "--process",
        multiple=True,
        metavar="NAME",
        help="A built-in process or a .toml file; may be repeated.  [default: the bundle's]",
    ),
    click.option(
        "--events",
        type=click.IntRange(1),
        metavar="N",
        help="MadGraph events that each process should have in all.  "
        "[default: one shard per slice]",
    ),
    click.option(
        "--detector",
        metavar="paper|hl-lhc|CARD.tcl",
        help="A built-in detector or a Delphes card.  [default: paper]",
    ),
    click.option(
        "--pile-up-met",
        type=float,
        metavar="GEV",
        help="Noise on each axis of the MET.  [default: 27 for hl-lhc, else 0]",
    ),
    click.option("--importance", **FILE, help="From refit.  [default: the detector's own]"),
    click.option(
        "--plan",
        metavar="NAME",
        help="A built-in plan or a .toml file, which lists the shards and names the detector.",
    ),
    executor_options,
)


def _given_options() -> dict[str, Any]:
    options = given()
    if "plan" in options and (fixed := sorted(options.keys() & {"events", "detector"})):
        raise click.UsageError(f"--{fixed[0]} cannot change a --plan; edit the plan's file.")
    return options


@click.command()
@_simulation_options
@click.option("--output", **FOLDER, help="Shards and their fileset.  [default: simulated]")
def simulate(**_: Any) -> None:
    """Make events with MadGraph, Pythia and Delphes."""
    from ..production.simulating import run_simulation

    options = _given_options()
    with take_executor(options) as executor:
        run_simulation(executor, **options)


@click.command()
@click.option("--config", **FILE, help="TOML that changes the preset.")
@click.option("--preset", metavar="NAME", help="Also the default detector.  [default: paper]")
@click.option(
    "--model",
    metavar="FILE|bundled",
    help="A trained model that scores the pilot events.  [default: one is trained on them]",
)
@_simulation_options
@click.option("--output", **FOLDER, help="Pilot shards and importance.json.  [default: refitted]")
def refit(**_: Any) -> None:
    """Learn which events are worth simulating for your selection."""
    from ..inputs.config import load_config
    from ..production.simulating import run_refit

    options = _given_options()
    config = load_config(options.pop("config", None), **take(options, "preset"))
    with take_executor(options) as executor:
        run_refit(executor, config, **options)


COMMANDS = (simulate, refit)
