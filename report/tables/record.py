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


def record_tables(results: Results) -> Iterator[Table]:
    record = results.record
    settings = list(_settings(record["config"]))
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
