"""Cross sections per bin, with their MC variances and systematic shifts."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..arrays import Floats
from .binning import Binning, single_bin
from .samples import Events, Sample, Samples
from .smoothing import smooth_shift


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


def hard_event_table(events: Events, binning: Binning, hard_events: int) -> sparse.csc_array:
    """(bins, hard events): the weight of each hard event in each bin, with copies summed."""
    index = binning.index(events)
    inside = np.flatnonzero(index >= 0)
    entries = events.weight[inside], (index[inside], events.hard[inside])
    return sparse.csc_array(entries, shape=(binning.size, hard_events))


def _sums(sample: Sample, binning: Binning) -> Floats:
    """Indexed by [sum or variance, nominal and then each shift, bin]."""
    parts = (sample.nominal, *sample.shifts)
    tables = [hard_event_table(part, binning, sample.hard_events) for part in parts]
    ones = np.ones(sample.hard_events)
    return np.array([[t @ ones for t in tables], [t.power(2) @ ones for t in tables]])


def _relative_shifts(sums: Floats, binning: Binning) -> Floats:
    (nominal, *shifts), (_, *variances) = sums
    regions = [bins for _, bins in binning.slices()]
    return np.array(
        [
            np.concatenate([smooth_shift(nominal[r], shift[r], variance[r]) for r in regions])
            for shift, variance in zip(shifts, variances, strict=True)
        ]
    )


def _templates(samples: Samples, binning: Binning) -> Templates:
    signal = _sums(samples.signal, binning)
    backgrounds = {name: _sums(sample, binning) for name, sample in samples.backgrounds.items()}
    total = np.sum(list(backgrounds.values()), axis=0)
    # Small backgrounds have too few events for shifts of their own.
    shifts = _relative_shifts(total, binning)
    return Templates(
        binning,
        samples.signal_process,
        # A negative signal would count as sensitivity.
        Template(np.maximum(signal[0, 0], 0), signal[1, 0], _relative_shifts(signal, binning)),
        {name: Template(sums[0, 0], sums[1, 0], shifts) for name, sums in backgrounds.items()},
        Template(total[0, 0], total[1, 0], shifts),
    )


def binned_and_single(samples: Samples, binning: Binning) -> tuple[Templates, Templates]:
    """The templates in these bins, and in one bin above their working point."""
    return _templates(samples, binning), _templates(samples, single_bin(binning.working_point))
