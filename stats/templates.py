"""Cross sections per bin, with their MC variances and systematic shifts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from stats.arrays import Floats
from stats.binning import Binning
from stats.samples import Events, Sample, Samples
from stats.smoothing import smooth_shift


@dataclass(frozen=True)
class Template:
    xsec_fb: Floats
    variance: Floats
    #: (sources, bins): the relative effect of +1σ.
    shifts: Floats


@dataclass(frozen=True)
class Templates:
    binning: Binning
    signal_process: str
    signal: Template
    backgrounds: dict[str, Template]
    total_background: Template

    def totals(self, luminosity_fb: float) -> tuple[float, float]:
        """The numbers of signal and of background events in all bins."""
        signal, background = self.signal.xsec_fb.sum(), self.total_background.xsec_fb.sum()
        return float(signal * luminosity_fb), float(background * luminosity_fb)


def hard_event_table(events: Events, binning: Binning, hard_events: int) -> sparse.csr_array:
    """(bins, hard events): the weight of each hard event in each bin, with copies summed."""
    index = binning.index(events)
    inside = index >= 0
    entries = events.weight[inside], (index[inside], events.hard[inside])
    return sparse.csr_array(entries, shape=(binning.size, hard_events))


class _BinnedSample:
    def __init__(self, sample: Sample, binning: Binning) -> None:
        parts = (sample.nominal, *sample.shifts)
        weights = sparse.vstack([hard_event_table(p, binning, sample.hard_events) for p in parts])
        self._table = sparse.vstack([weights, weights.multiply(weights)], format="csr")
        self._shape = 2, len(parts), binning.size

    def sums(self, multiplicity: Floats) -> Floats:
        """Indexed by [sum or variance, nominal and then each shift, bin]."""
        return (self._table @ multiplicity).reshape(self._shape)


class BinnedSamples:
    """Bins the events once, so that a bootstrap replica costs one product per process."""

    def __init__(self, samples: Samples, binning: Binning) -> None:
        self._samples, self._binning = samples, binning
        simulated = (samples.signal, *samples.backgrounds.values())
        self._binned = [_BinnedSample(sample, binning) for sample in simulated]
        #: Of the signal, and then of each background.
        self.hard_events = [sample.hard_events for sample in simulated]

    def templates(self, multiplicities: Sequence[Floats] | None = None) -> Templates:
        """`multiplicities` say how often each hard event counts; by default once."""
        counts = multiplicities or [np.ones(size) for size in self.hard_events]
        signal, *backgrounds = map(_BinnedSample.sums, self._binned, counts)
        total = np.sum(backgrounds, axis=0)
        # Small backgrounds have too few events for shifts of their own.
        shifts = self._shifts(total)
        return Templates(
            self._binning,
            self._samples.signal_process,
            # A negative signal would count as sensitivity.
            Template(np.maximum(signal[0, 0], 0), signal[1, 0], self._shifts(signal)),
            {
                process: Template(sums[0, 0], sums[1, 0], shifts)
                for process, sums in zip(self._samples.backgrounds, backgrounds, strict=True)
            },
            Template(total[0, 0], total[1, 0], shifts),
        )

    def _shifts(self, sums: Floats) -> Floats:
        (nominal, *shifts), (_, *variances) = sums
        regions = [bins for _, bins in self._binning.slices()]
        return np.array(
            [
                np.concatenate([smooth_shift(nominal[r], shift[r], variance[r]) for r in regions])
                for shift, variance in zip(shifts, variances, strict=True)
            ]
        )
