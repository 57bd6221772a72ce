"""Reads the key and the values of `scan --vary`."""

from __future__ import annotations

import tomllib
from typing import Any

import click

_MAX_CHARACTERS = 10_000
_MAX_BRACKETS = 8
#: The settings that have an option of another name.
_OPTIONS = {
    "luminosity_fb": "luminosity",
    "input.xcache": "xcache",
    "input.skip_bad_files": "skip_bad_files",
}


def _value(text: str) -> Any:
    """Read a value as in a config, except that a word needs no quotes."""
    try:
        (value,) = tomllib.loads(f"value = {text}").values()
    except ValueError:
        return text
    return value


def _split(text: str) -> list[str]:
    """Split at the commas outside brackets."""
    parts, depth = [""], 0
    for sign in text:
        depth += (sign in "[{") - (sign in "]}")
        if depth > _MAX_BRACKETS:
            raise click.UsageError(f"--vary takes at most {_MAX_BRACKETS} levels of brackets.")
        if sign == "," and not depth:
            parts.append("")
        else:
            parts[-1] += sign
    if depth:
        raise click.UsageError("The brackets of --vary do not match.")
    return [part.strip() for part in parts]


def take_variation(options: dict[str, Any]) -> tuple[str, list[Any]]:
    text = options.pop("vary")
    if len(text) > _MAX_CHARACTERS:
        raise click.UsageError(f"--vary takes at most {_MAX_CHARACTERS} characters.")
    key, _, listed = (part.strip() for part in text.partition("="))
    if not (key and all(values := _split(listed))):
        raise click.UsageError("--vary takes KEY=VALUE,VALUE,…, as in selection.met=20,30,40.")
    if (option := _OPTIONS.get(key, key)) in options and key != "unblind":
        raise click.UsageError(f"{key} is set by both --vary and --{option.replace('_', '-')}.")
    if "toys" in options:
        raise click.UsageError("--toys has no effect on scan --vary.")
    return key, list(map(_value, values))
