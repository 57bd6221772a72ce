"""The coffea processor: objects, cuts, histograms and graphs, for every variation in one pass."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import awkward as ak
import numpy as np
from coffea.processor import ProcessorABC
from numpy.typing import NDArray

from .cms.campaigns import campaign_of
from .cms.rows import rows_of
from .definition.resolved import Definition
from .errors import InputError
from .readers.branches import Branches
from .readers.formats import reader_for
from .result import Events, archive, estimate_key
from .selecting.chunk import ChunkSelector, Outcome
from .selecting.estimating import estimated
from .selecting.histograms import as_histogram, axes_of
from .selecting.replacing import with_region
from .settings import SelectionSettings
from .states.bbll.former_folds import former_identities
from .tallies import tallies


@dataclass(frozen=True)
class Chunk:
    """What the processor made of one range of entries of one file."""

    file: str
    start: int
    stop: int
    #: By variation: the selected events, with the generator's weights.
    events: dict[str, Events]
    #: The histograms' sums, what finds repeated events, and the size of the negative weights.
    arrays: dict[str, NDArray[Any]]
    #: The `key` in the dataset's metadata, which tells whose processor made it.
    key: str | None

    def archived(self) -> bytes:
        return _archived(self.arrays, self.events)


def _archived(arrays: Mapping[str, NDArray[Any]], events: Mapping[str, Events]) -> bytes:
    columns = {key: each for name, own in events.items() for key, each in own.arrays(name).items()}
    return archive({**arrays, **columns})


def _sums_and_record(outcome: Outcome) -> dict[str, NDArray[Any]]:
    sums, _, record = outcome
    return {
        **{f"histograms/{name}": each for name, each in sums.items()},
        **{f"candidates/{name}": column for name, column in record.items()},
    }


def _packed(outcome: Outcome) -> NDArray[np.uint8]:
    """Return the bytes of a whole chunk, to travel inside another one."""
    return np.frombuffer(_archived(_sums_and_record(outcome), outcome[1]), np.uint8)


@dataclass
class HiggsPairProcessor(ProcessorABC):
    """Applies the cuts, fills the histograms and builds the graphs. Use it with `BaseSchema`.

    It returns `{dataset: {"histograms": {name: Hist}, "chunks": [Chunk]}}`, with the generator's
    own weights. `Analysis.processor` gives the one of an analysis, and `Analysis.accept` takes its
    output on to cross sections, scores and limits.

    >>> from coffea.nanoevents import BaseSchema
    >>> from coffea.processor import IterativeExecutor, Runner
    >>> from hh_analysis import HiggsPairProcessor
    >>> runner = Runner(IterativeExecutor(), schema=BaseSchema)
    >>> fileset = {"hh": {"files": {signal_file: "Delphes"}}}
    >>> output = runner(fileset, HiggsPairProcessor())  # doctest: +ELLIPSIS
    Preprocessing ...
    >>> list(output["hh"]["histograms"]["cutflow"].axes["cut"])[:3]
    ['all', 'two_b_jets', 'two_leptons']
    """

    settings: SelectionSettings = field(default_factory=SelectionSettings)
    #: By dataset. It takes precedence over the fileset's, which coffea keeps from earlier runs.
    metadata: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def _metadata(self, events: ak.Array) -> dict[str, Any]:
        return {**events.metadata, **self.metadata.get(events.metadata["dataset"], {})}

    def _settings(self, metadata: Mapping[str, Any]) -> SelectionSettings:
        """An analysis gives each dataset its own. Without one, a campaign is as it is built in."""
        if "selection_settings" in metadata or not metadata.get("campaign"):
            return metadata.get("selection_settings", self.settings)
        try:
            campaign = campaign_of(str(metadata["campaign"]), {})
        except ValueError as error:
            raise InputError(str(error)) from error
        return replace(self.settings, campaign=campaign, campaign_rows=rows_of([campaign]))

    def selector(self, events: ak.Array) -> ChunkSelector:
        """Return what applies the list to these events."""
        metadata = self._metadata(events)
        return self.selector_of(Definition.of(self._settings(metadata)), Branches(events), metadata)

    def selector_of(
        self, definition: Definition, branches: Branches, metadata: Mapping[str, Any]
    ) -> ChunkSelector:
        """Return what applies any list, such as a region's own, to these branches."""
        is_data, settings = bool(metadata.get("data")), self._settings(metadata)
        objects = reader_for(branches).read(
            branches, settings, definition.final_state, is_data=is_data
        )
        factor = metadata.get("outside_skim", {}).get(metadata.get("filename"), 1)
        if factor != 1 and not is_data:
            objects = replace(objects, weight=objects.weight * np.where(objects.in_skim, 1, factor))
        process = metadata.get("process_names", [metadata.get("process", metadata["dataset"])])
        return ChunkSelector(
            definition,
            objects,
            branches,
            None if is_data else process,
            metadata.get("entrystart", 0),
            partial(former_identities, objects, settings.cuts),
            settings.hypotheses.open() if settings.hypotheses else (),
        )

    def _outcome(self, selector: ChunkSelector, metadata: Mapping[str, Any]) -> Outcome:
        """Run the list, and then those of the regions that replace items: the last one first."""
        outcome, definition = selector.run(), selector.definition
        for number, region in reversed(list(enumerate(definition.regions, start=1))):
            if region.replaces:
                own = self.selector_of(
                    definition.replaced[region.name], selector.branches, metadata
                )
                outcome = with_region(outcome, own, number)
        return outcome

    def process(self, events: ak.Array) -> dict[str, Any]:
        selector, metadata = self.selector(events), self._metadata(events)
        sums, selected, record = outcome = self._outcome(selector, metadata)
        select = partial(self.selector_of, branches=selector.branches, metadata=metadata)
        arrays = {
            **_sums_and_record(outcome),
            **{
                estimate_key(each.name): _packed(estimated(each, selector, selected, select))
                for each in selector.definition.estimates
            },
            "negative_weights": -selector.objects.weight.clip(max=0).sum(),
            **tallies(selector, self._settings(metadata), len(record["fingerprint"])),
        }
        entries = selector.start, selector.start + len(events)
        chunk = Chunk(metadata.get("filename", ""), *entries, selected, arrays, metadata.get("key"))
        axes = axes_of(selector.definition)
        histograms = {name: as_histogram(axis, sums[name]) for name, axis in axes.items()}
        return {metadata["dataset"]: {"histograms": histograms, "chunks": [chunk]}}

    def postprocess(self, accumulator: Any) -> Any:
        return accumulator
