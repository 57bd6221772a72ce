"""What each simulated event is worth to an analysis, from 0 to 1.

An event is worth more the less background there is that looks at least as much like signal. Sampled
in proportion, every row of the cutflow, every N−1 plot and every bin of the score gets a like
relative error.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ...models.result import Scores
from ...processors.processor import HiggsPairProcessor
from ...processors.readers.opening import open_file
from ...processors.readers.trees import find_tree
from ...processors.result import Selection
from ...processors.settings import SelectionSettings
from ...stats.model.binning import requested_cut
from ...stats.model.samples import samples_for
from ..inputs.config import Config

#: This share of the background above the working point is worth 1.
_TOP_SHARE = 0.5
#: The tail of an N−1 plot needs this many times fewer events than the selected ones.
_TAIL_DISCOUNT = 2.0


def cuts_passed(shard: str, settings: SelectionSettings) -> NDArray[np.bool_]:
    """Return, by cut and by event of a shard, whether it passes."""
    with open_file(shard) as file:
        tree = find_tree(file, None, settings, is_data=False)
        # As data, since no weight and no shift is needed.
        events = tree.events(0, tree.entries, {"dataset": "file", "data": True})
        return HiggsPairProcessor(settings).selector(events).cuts_passed()


def rivals_by_cuts(passed: NDArray[np.bool_], in_row: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the background in each event's last row, or in its N−1 plot if that is less.

    `in_row` is the background in each row of the cutflow, of which the first is before any cut.
    """
    depth = np.logical_and.accumulate(passed).sum(axis=0)
    # Were the cuts independent, this would be left without each one.
    without = in_row[-1] * in_row[:-1] / in_row[1:]
    in_tail = np.append(_TAIL_DISCOUNT * without, np.inf)[depth]
    return np.minimum(in_row[depth], np.where((~passed).sum(axis=0) == 1, in_tail, np.inf))


def worth_by_file(
    selection: Selection, scores: Scores, config: Config
) -> dict[str, NDArray[np.float64]]:
    """Return the worth of every event in each pilot shard that holds any."""
    samples = samples_for(scores, config.stats)
    backgrounds = samples.background_events()

    def background_above(score: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.sum([events.above(score)[0] for events in backgrounds], axis=0)

    # A few pilot events may all miss the working point.
    highest = max(events.score.max(initial=0) for events in backgrounds)
    cut = min(requested_cut(samples.signal.nominal, config.stats), highest)
    top = _TOP_SHARE * background_above(np.array([cut]))[0]
    rows = [[row.xsec_fb for row in selection.cutflow[name]] for name in samples.backgrounds]
    in_row = np.array(rows, dtype=np.float64).sum(axis=0)

    worth: dict[str, NDArray[np.float64]] = {}
    for dataset, scored in zip(selection.datasets, scores.datasets, strict=True):
        rivals = {
            file: rivals_by_cuts(cuts_passed(file, config.selection_settings), in_row)
            for file in set(dataset.chunk_files)
        }
        above = background_above(scored.variations["nominal"].score)
        for file, events in zip(dataset.chunk_files, dataset.events(), strict=True):
            rivals[file][events.entry], above = np.split(above, [len(events.weight)])
        worth |= {file: top / np.maximum(fb, top) for file, fb in rivals.items()}
    return worth
