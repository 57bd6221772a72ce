"""Tables of what reproduces a run: its config, inputs and versions."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from ..saved import Results
from .table import Table


def _as_written(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _settings(section: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in section.items():
        if isinstance(value, dict):
            yield from _settings(value, f"{prefix}{key}.")
        else:
            yield prefix + key, _as_written(value)


def _concerns(key: str, results: Results) -> bool:
    """Tell whether a setting can act. Some are for the presets' processes, which a run may lack."""
    process = key.removeprefix("uncertainties.cross_sections.")
    is_for_absent = process != key and process not in results.processes("background")
    return results.with_paper or not is_for_absent


def record_tables(results: Results) -> Iterator[Table]:
    record = results.record
    settings = [pair for pair in _settings(record["config"]) if _concerns(pair[0], results)]
    yield Table("config", "Every setting of this run.", ("Key", "Value"), settings)
    code = [(f"{package}/", digest) for package, digest in record["code"].items()]
    yield Table(
        "versions",
        "Library versions, and a digest of each package's source.",
        ("Name", "Version"),
        [*record["versions"].items(), *code],
    )
    yield Table(
        "inputs",
        "The datasets. results.json also lists each file.",
        ("Dataset", "Files", "Metadata"),
        [
            (name, len(dataset["files"]), _as_written(dataset["metadata"]))
            for name, dataset in record["inputs"].items()
        ],
    )
