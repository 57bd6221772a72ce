"""Writes the reference pages from the docstrings, the settings and the results: `make api`."""

from __future__ import annotations

import dataclasses
import inspect
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import hh_analysis
from hh_analysis.models.result import ScoredDataset, ScoredEvents, Scores
from hh_analysis.processors.result import CutflowRow, SelectedDataset, Selection
from hh_analysis.stats.result import Answers, Combination, Inference, Limit
from hh_analysis.workflow.inputs.config import PRESETS

_HEAD = """# API reference

Import these names from `hh_analysis`. The examples take `np`, `ak`, `hist` and `Path` as
imported. `signal_file` is a bundled file of Higgs pairs, and `signal_fileset` a fileset of it.
`make api` writes this page from the docstrings.
"""
_CONFIG_HEAD = """# Config keys

These are all the keys of a [config file](usage.md#config), with their defaults in the preset
`paper`. Where another preset differs, its value follows. Momenta and masses are in GeV. The
optional key `format` is the [version](usage.md#stored-formats) of the file. `make api` writes this
page from the settings."""
_RESULTS_HEAD = """# Results in Python

`Analysis.select()`, `score()` and `limit()`, and `combine()`, return the objects on this page. The
[recipes](recipes.md#in-a-notebook) show them in use. `make api` writes this page from their
classes."""
_RESULTS = {
    "select": (Selection, CutflowRow, SelectedDataset),
    "score": (Scores, ScoredDataset, ScoredEvents),
    "limit": (Inference, Limit, Answers),
    "combine": (Combination,),
}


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
        every = target.VARIABLES | target.TRACK_VARIABLES
        rows = (f"| `{key}` | {each.__doc__} |" for key, each in every.items())
        yield from (_text(target), "\n".join(["| Variable | Meaning |", "|---|---|", *rows]))
        return
    if name not in ("AnalysisError", "Classifier", "TrainingSet"):
        yield f"`{_signature(name, target)}`"
    yield _text(target)
    if name in ("Analysis", "SavedModel"):
        rows = (
            f"| `{_signature(key, each)}` | {' '.join(each.__doc__.split())} |"
            for key, each in vars(target).items()
            if not key.startswith("_")
        )
        yield "\n".join(["| Method | Does |", "|---|---|", *rows])


def page() -> str:
    names = (name for own in hh_analysis._MODULES.values() for name in own)
    return (
        "\n".join([_HEAD, *(f"{block}\n" for name in names for block in _section(name))])[:-1]
        + "\n"
    )


def _comments(kind: type) -> dict[str, str]:
    """Return the `#:` comment of each field of a dataclass, as a cell of a table."""
    source = "".join(map(inspect.getsource, filter(dataclasses.is_dataclass, kind.__mro__)))
    found = re.findall(r"(?m)((?:^    #: .*\n)*)^    (\w+): ", source)
    cells = {name: " ".join(text.replace("#:", "").split()) for text, name in found}
    return {each.name: cells[each.name].replace("|", r"\|") for each in dataclasses.fields(kind)}


def _inline(value: Any) -> str:
    if not dataclasses.is_dataclass(value):
        return json.dumps(value)
    return "{" + ", ".join(f"{key} = {_inline(each)}" for key, each in vars(value).items()) + "}"


def _as_toml(value: Any) -> str:
    if value is None or value in ({}, ()):
        return "not set"
    if isinstance(value, dict):
        return ", ".join(f"`{key} = {_inline(each)}`" for key, each in value.items())
    return f"`{json.dumps(value)}`"


def _config_tables(name: str, by_preset: dict[str, Any], tables: dict[str, list[str]]) -> None:
    """Add a row for each key of these settings, and a table for each of their sections."""
    usual = by_preset["paper"]
    rows = tables.setdefault(name, [])
    for key, meaning in _comments(type(usual)).items():
        values = {preset: getattr(each, key) for preset, each in by_preset.items()}
        if dataclasses.is_dataclass(values["paper"]):
            # The keys of `stats` stand at the top level of a file.
            _config_tables("" if key == "stats" else key, values, tables)
        elif name or key in PRESETS["paper"].as_document():
            by_value = defaultdict(list)
            for preset, value in values.items():
                if value != values["paper"] and (name or key != "preset"):
                    by_value[_as_toml(value)].append(preset)
            others = (f"{', '.join(presets)}: {value}" for value, presets in by_value.items())
            rows.append(
                f"| `{key}` | {'; '.join([_as_toml(values['paper']), *others])} | {meaning} |"
            )


def config_page() -> str:
    tables: dict[str, list[str]] = {}
    _config_tables("", dict(PRESETS), tables)
    blocks = [_CONFIG_HEAD]
    for name, rows in tables.items():
        blocks.append(f"## `[{name}]`" if name else "## At the top level")
        blocks.append("\n".join(["| Key | Default | Meaning |", "|---|---|---|", *rows]))
    return "\n\n".join(blocks) + "\n"


def results_page() -> str:
    blocks = [_RESULTS_HEAD]
    for method, kinds in _RESULTS.items():
        blocks.append(f"## What `{method}()` returns")
        for kind in kinds:
            rows = (f"| `{name}` | {meaning} |" for name, meaning in _comments(kind).items())
            # A dataclass without a docstring gets its signature as one.
            prose = [] if kind.__doc__.startswith(f"{kind.__name__}(") else [inspect.getdoc(kind)]
            table = "\n".join(["| Field | Holds |", "|---|---|", *rows])
            blocks += [f"### {kind.__name__}", *prose, table]
    return "\n\n".join(blocks) + "\n"


PAGES = {
    Path(__file__).with_name(name): write
    for name, write in {
        "api.md": page,
        "config.md": config_page,
        "results.md": results_page,
    }.items()
}

if __name__ == "__main__":
    for path, write in PAGES.items():
        path.write_text(write())
