"""What each simulated event is worth to an analysis, from 0 to 1.

An event is worth more the less background there is that looks at least as much like signal. Sampled
in proportion, every row of the cutflow and every bin of the score gets a like relative error.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ...models.result import Scores
from ...processors.depth import last_row
from ...processors.result import Selection
from ...stats.model.binning import requested_cut
from ...stats.model.samples import samples_for
from ..config import Config

#: Below 1, to spend more on the low scores, which the classifier needs for its training.
_POWER = 0.9
#: This share of the background above the working point is worth 1.
_TOP_SHARE = 0.5


def worth_by_file(
    selection: Selection, scores: Scores, config: Config
) -> dict[str, NDArray[np.float64]]:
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
            file: in_row[last_row(file, config.selection_settings)]
            for file in set(dataset.chunk_files)
        }
        above = background_above(scored.variations["nominal"].score)
        for file, events in zip(dataset.chunk_files, dataset.events(), strict=True):
            rivals[file][events.entry], above = np.split(above, [len(events.weight)])
        worth |= {file: (top / np.maximum(fb, top)) ** _POWER for file, fb in rivals.items()}
    return worth
