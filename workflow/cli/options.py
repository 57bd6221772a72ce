"""What the commands share: kinds of option, and reading the ones that the user typed."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

if TYPE_CHECKING:
    from ..execution.executors import Executor

Command = Callable[..., None]

FILE: dict[str, Any] = {"type": click.Path(path_type=Path, readable=False), "metavar": "FILE"}
FOLDER: dict[str, Any] = {"type": click.Path(path_type=Path, file_okay=False), "metavar": "DIR"}


class StrictGroup(click.Group):
    """Refuses an option that is given twice, where click would drop the first value."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        args = _one_flag_each(args, self.commands)
        _count_options(self, ctx, args)
        return super().parse_args(ctx, args)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None:
            _count_options(command, ctx, rest)
        return name, command, rest


def _one_flag_each(arguments: list[str], commands: Container[str]) -> list[str]:
    """Reads `--workspace A B` as `--workspace A --workspace B`, so that a shell's * works."""
    spread, flag = list[str](), None
    for word in arguments:
        if word.startswith("-") or word in commands:
            flag = word if word in ("--workspace", "--mass") else None
        elif flag and spread[-1] != flag:
            spread.append(flag)
        spread.append(word)
    return spread


def _count_options(command: click.Command, context: click.Context, arguments: list[str]) -> None:
    parser = command.make_parser(click.Context(command, resilient_parsing=True))
    seen = context.meta.setdefault("options", set())
    for option in parser.parse_args(list(arguments))[2]:
        if option.name in seen and not option.multiple:
            raise click.UsageError(f"{option.opts[0]} is given twice.", context)
        seen.add(option.name)


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


executor_options = together(
    click.option(
        "--executor",
        type=click.Choice(["futures", "iterative", "dask", "casa"]),
        help="Where the jobs run.  [default: futures]",
    ),
    click.option(
        "--workers",
        type=click.IntRange(1),
        metavar="N",
        help="Local processes.  [default: all cores]",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="A dask scheduler to join."),
)


def take(options: dict[str, Any], *names: str, **renamed: str) -> dict[str, Any]:
    """Remove these options, and return those that were given."""
    wanted = {name: name for name in names} | renamed
    return {new: options.pop(old) for new, old in wanted.items() if old in options}


def take_executor(options: dict[str, Any]) -> Executor:
    from ..execution.executors import Executor

    return Executor(**take(options, "workers", "scheduler", name="executor"))


def given(only: Iterable[str] | None = None, command: str | None = None) -> dict[str, Any]:
    """Return the options that the user typed, before or after the subcommand.

    Each must be one of `only`, which by default are the command's own.
    """
    context = click.get_current_context()
    options: dict[str, Any] = {}
    for level in filter(None, (context.parent, context)):
        options |= {
            name: options.get(name, ()) + value if isinstance(value, tuple) else value
            for name, value in level.params.items()
            if level.get_parameter_source(name) is ParameterSource.COMMANDLINE
        }
    if unused := sorted(options.keys() - set(only or context.params)):
        flag = unused[0].replace("_", "-")
        raise click.UsageError(f"--{flag} has no effect on {command or context.info_name}.")
    return options
