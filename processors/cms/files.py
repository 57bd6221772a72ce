"""Reads the files that a campaign names into it, so that they travel with each job."""

from __future__ import annotations

import gzip
import json
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...common.blame import cause_of
from ...common.errors import AnalysisError
from ...common.shipping import Shipped
from .campaigns import Campaign, Lookup, Payload
from .certified import read_mask

#: Of a correctionlib file, once unpacked.
MAX_MEGABYTES = 256
_MOST_NAMED = 12


def _read_corrections(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        is_packed = file.peek(2).startswith(b"\x1f\x8b")
        raw = (gzip.GzipFile(fileobj=file) if is_packed else file).read(MAX_MEGABYTES * 2**20 + 1)
    if len(raw) > MAX_MEGABYTES * 2**20:
        raise ValueError(f"it is larger than the limit of {MAX_MEGABYTES} MB")
    try:
        document = json.loads(raw)
        version = {"schema_version": document["schema_version"]}
        return {each["name"]: version | {"corrections": [each]} for each in document["corrections"]}
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"it is not a correctionlib file ({cause_of(error)})") from error


def _payload(lookup: Lookup, corrections: dict[str, Any]) -> Payload:
    """Return only the one correction, since a file may hold hundreds."""
    from difflib import get_close_matches

    from correctionlib import CorrectionSet

    if lookup.name not in corrections:
        close = get_close_matches(lookup.name, list(map(str, corrections)), _MOST_NAMED, 0)
        raise ValueError(f"it has no correction {lookup.name}; it has {', '.join(close)}")
    text = json.dumps(corrections[lookup.name], sort_keys=True)
    wanted = CorrectionSet.from_string(text)[lookup.name].inputs
    fitting = {"string": str | tuple, "real": str | float, "int": str | float}
    if len(wanted) != len(lookup.inputs) or not all(
        isinstance(given, fitting[each.type])
        for each, given in zip(wanted, lookup.inputs, strict=True)
    ):
        listing = ", ".join(f"{each.name} ({each.type})" for each in wanted)
        raise ValueError(f"the inputs of {lookup.name} are, in this order: {listing}")
    numeric = [g for each, g in zip(wanted, lookup.inputs, strict=True) if each.type != "string"]
    for variable in lookup.clamp.keys() - set(numeric):
        raise ValueError(f"clamp names {variable}, which is not among the inputs")
    return Payload(tuple(each.type for each in wanted), Shipped.of(zlib.compress(text.encode())))


def for_data(campaign: Campaign, folder: Path) -> Campaign:
    """`folder` is where relative paths start."""
    rules = replace(campaign.rules, corrections=campaign.vetoes)
    mask = read_mask(folder / Path(rules.certified).expanduser()) if rules.certified else None
    return _with_payloads(replace(campaign, rules=rules, mask=mask), folder)


def for_simulation(campaign: Campaign, folder: Path) -> Campaign:
    return _with_payloads(replace(campaign, rules=replace(campaign.rules, certified="")), folder)


def _with_payloads(campaign: Campaign, folder: Path) -> Campaign:
    payloads, files = {}, dict[Path, dict[str, Any]]()
    for name, correction in campaign.rules.corrections.items():
        for lookup in correction.lookups:
            path = folder / Path(lookup.file).expanduser()
            try:
                if path not in files:
                    files[path] = _read_corrections(path)
                payloads[lookup.key] = _payload(lookup, files[path])
            except (OSError, EOFError, zlib.error, ValueError, RuntimeError, IndexError) as error:
                cause = getattr(error, "strerror", None) or error
                place = f"campaigns.{campaign.name}.corrections.{name}"
                raise AnalysisError(f"{path}, of {place}: {cause}") from error
    return replace(campaign, payloads=payloads)
