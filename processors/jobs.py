"""The two tasks that workers run. Each returns bytes, so results need no matching versions."""

from __future__ import annotations

import hashlib
import json
import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path
from time import sleep
from typing import Any

import numpy as np
import uproot

from ..common.errors import DefinitionError
from .definition.generator_weights import GeneratorWeights
from .definition.resolved import Definition
from .errors import InputError
from .files import FileFacts, FilePart, InputFile
from .processor import HiggsPairProcessor
from .readers import delphes
from .readers.formats import reader_for
from .readers.generated import generated, recorded_sum
from .readers.opening import describe, opened_for_a_chunk
from .readers.probing import probe
from .readers.shards import HARD_EVENT_BITS, joined
from .readers.stored_weights import stored_weights
from .readers.trees import Tree, find_tree
from .settings import SelectionSettings

#: Seconds to wait before each further attempt at a remote file.
RETRY_PAUSES = (1.0, 4.0)


@dataclass(frozen=True)
class Job(ABC):
    """A task on one input file. A fault of the file is its result, and no exception."""

    file: InputFile

    @property
    def settings(self) -> SelectionSettings:
        return self.file.settings

    def __str__(self) -> str:
        return self.file.location

    def can_run_here(self) -> bool:
        """Say whether this machine has the input file, and those that the user's code reads."""
        shipped = self.settings.added, self.settings.hypotheses
        if not all(each.holds_here() for each in shipped if each):
            return False
        if self.file.local_stamp is None:
            return True
        if not os.access(self.file.location, os.R_OK):
            return False
        status = Path(self.file.location).stat()
        return (status.st_size, status.st_mtime_ns) == self.file.local_stamp

    def run(self) -> bytes | str:
        """Return the result, or the reason why the file cannot give one."""
        for pause in (*(() if self.file.local_stamp else RETRY_PAUSES), None):
            try:
                with opened_for_a_chunk(self.file.location) as file:
                    return self._work(file)
            except InputError as error:
                return str(error)
            except DefinitionError as error:
                raise DefinitionError(f"{error}\n  while reading {self.file.location}") from None
            except MemoryError:
                raise
            except Exception as error:  # a damaged file can fail in any way
                if pause is None:
                    return describe(error)
                sleep(pause)
        raise AssertionError

    @abstractmethod
    def _work(self, file: uproot.ReadOnlyDirectory) -> bytes: ...

    def _tree(self, file: uproot.ReadOnlyDirectory) -> Tree:
        return find_tree(file, self.file.tree, self.settings, is_data=self.file.is_data)


def _shard_records(folder: uproot.ReadOnlyDirectory) -> list[str]:
    # hadd keeps the record of each input as another cycle of the one name.
    cycles = folder.keys(recursive=False, filter_name="record", filter_classname="TObjString")
    return [str(folder[cycle]) for cycle in cycles]


def _slices_of_whole(process: dict[str, Any]) -> list[str] | None:
    """Return the slices of a shard's process if they add up to all of gg → hh at 14 TeV."""
    slices = process.get("slices", [])
    is_plain = not any(each.get("run_card") for each in (process, *slices))
    is_pair = process.get("generate") == ["g g > h h [noborn=QCD]"]
    if is_plain and is_pair and not slices[-1]["cuts"]:
        return [f"{process['name']}/{each['name']}" for each in slices]
    return None


@dataclass(frozen=True)
class Inspect(Job):
    """Finds what can be known without selecting events."""

    def _work(self, file: uproot.ReadOnlyDirectory) -> bytes:
        if file.file.source.num_bytes < file.file.fEND:
            raise InputError(
                f"it is truncated: {file.file.source.num_bytes} of {file.file.fEND} bytes"
            )
        tree = self._tree(file)
        found = probe(tree, self.settings, is_data=self.file.is_data)
        facts = FileFacts(tree.entries, str(file.file.uuid), file.file.fEND, tree.path, found)
        return self._with_stored_weights(self._with_record(facts, tree), tree).to_json()

    def _with_stored_weights(self, facts: FileFacts, tree: Tree) -> FileFacts:
        """Add what the list's ready nuisances must know of the generator's weights."""
        nuisances = () if self.file.is_data else Definition.of(self.settings).nuisances
        items = [each for each in nuisances if isinstance(each, GeneratorWeights)]
        summed = {name for each in items if each.acceptance_only for name in each.branches}
        of_file = facts.generated, self.settings.gen_model
        found = {
            name: stored_weights(tree, name, *of_file, with_means=name in summed)
            for name in dict.fromkeys(name for each in items for name in each.branches)
        }
        return replace(facts, stored_weights={name: own for name, own in found.items() if own})

    def _with_record(self, facts: FileFacts, tree: Tree) -> FileFacts:
        """Add what the file says of its events before any skim."""
        records = next(filter(None, map(_shard_records, tree.folders)), [])
        # Pseudo-data may have been drawn from shards, and needs no normalisation.
        is_ours = delphes.HARD_ID in tree.branches and not self.file.is_data
        if not (records or is_ours):
            if self.file.is_data:
                return facts
            # A file without events may have no branch that tells its format.
            if tree.entries and reader_for(tree.names) is delphes:
                return replace(facts, sum_weights=recorded_sum(tree))
            return replace(facts, generated=generated(tree, self.settings.gen_model))
        parts = np.unique(tree.column(delphes.HARD_ID) >> HARD_EVENT_BITS) if is_ours else ()
        shard, trials = joined(records, len(parts))
        return replace(
            facts,
            shard=shard,
            sum_weights=trials,
            slices_of_whole=_slices_of_whole(json.loads(records[0])["definition"]),
            marks_skim=delphes.IN_SKIM in tree.branches or not tree.entries,
            records=[hashlib.sha256(record.encode()).hexdigest() for record in records],
        )


@dataclass(frozen=True)
class Select(Job):
    """Runs the processor on one chunk, and returns its output as an npz archive."""

    file: FilePart

    def _work(self, file: uproot.ReadOnlyDirectory) -> bytes:
        metadata = {
            "dataset": "chunk",
            "data": self.file.is_data,
            "entrystart": self.file.start,
            "filename": self.file.location,
            "outside_skim": {self.file.location: self.file.outside_skim},
            "process_names": list(self.file.process_names),
        }
        events = self._tree(file).events(self.file.start, self.file.stop, metadata)
        (chunk,) = HiggsPairProcessor(self.settings).process(events)["chunk"]["chunks"]
        return bytes(chunk.archived())
