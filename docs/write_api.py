"""Writes api.md from the docstrings: `make api`."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import hh_analysis

PAGE = Path(__file__).with_name("api.md")
_HEAD = """# API reference

Import these names from `hh_analysis`. The examples take `np`, `ak`, `hist` and `Path` as
imported. `signal_file` is a bundled file of Higgs pairs, and `signal_fileset` a fileset of it.
`make api` writes this page from the docstrings.
"""


def _signature(name: str, target: Any) -> str:
    parameters = [
        each.replace(annotation=inspect.Parameter.empty)
        for each in inspect.signature(target).parameters.values()
        if each.name != "self"
    ]
    return name + re.sub(r"=<[^>]*>+", "=…", str(inspect.Signature(parameters)))


def _text(target: Any) -> str:
    prose, prompt, example = inspect.getdoc(target).partition(">>>")
    return f"{prose}```pycon\n{prompt}{example}\n```"


def _section(name: str) -> Iterator[str]:
    target = getattr(hh_analysis, name)
    yield f"## {name}"
    if name == "variables":
        rows = (f"| `{key}` | {each.__doc__} |" for key, each in target.VARIABLES.items())
        yield from (_text(target), "\n".join(["| Variable | Meaning |", "|---|---|", *rows]))
        return
    if name not in ("AnalysisError", "Classifier", "TrainingSet"):
        yield f"`{_signature(name, target)}`"
    yield _text(target)
    if name == "Analysis":
        rows = (
            f"| `{_signature(key, each)}` | {' '.join(each.__doc__.split())} |"
            for key, each in vars(target).items()
            if not key.startswith("_")
        )
        yield "\n".join(["| Method | Gives |", "|---|---|", *rows])


def page() -> str:
    names = (name for own in hh_analysis._MODULES.values() for name in own)
    return (
        "\n".join([_HEAD, *(f"{block}\n" for name in names for block in _section(name))])[:-1]
        + "\n"
    )


if __name__ == "__main__":
    PAGE.write_text(page())
