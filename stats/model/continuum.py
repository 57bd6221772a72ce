"""Backgrounds that are smooth under a peak, and whose size and slope the sidebands measure."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import softmax

from ..arrays import Floats
from ..engine.likelihood import Likelihood
from ..errors import EmptyRegionError, StatsError
from .channels import Binning, Channel, among, own_channels
from .samples import Samples
from .smoothing import without_noise

#: At ±1σ of the slope's nuisance, the logarithm of the continuum changes by this at either end.
#: That leaves the slope to the data, unless they are only a few dozen events.
_TILT = 0.5
#: The bound of that nuisance. A little further, pyhf's straight line would turn a bin negative.
MOST_TILTS = 1.8
#: A size, a slope and a signal take three bins, and leave none to show a wrong shape.
_LEAST_BINS = 5
#: The largest change of the logarithm from the middle to an end.
_STEEPEST = 20.0
#: The share of a region's continuum that may lie beyond its outer edges.
_MOST_OUTSIDE = 1e-3
#: A bump in the simulation counts beyond this many MC errors. One error would leave a bump of pure
#: noise in every third region, and that is often as large as the signal.
_NOISE_ERRORS = 2.0


def _positions(edges: Floats) -> Floats:
    """Return the middle of each bin, on a scale that has the outer edges at −1 and 1."""
    return (edges[:-1] + edges[1:] - edges[0] - edges[-1]) / (edges[-1] - edges[0])


def _fitted(sums: Floats, edges: Floats) -> Floats:
    """Return the shares of the bins under the exponential that fits these sums best."""
    x, widths = _positions(edges), np.diff(edges)

    def shares(slope: float) -> Floats:
        # The last factor turns the value in a bin's middle into its integral.
        half = slope * widths / (edges[-1] - edges[0]) + 1e-12
        return np.asarray(softmax(slope * x + np.log(widths * np.sinh(half) / half)))

    # The likelihood is largest where the means agree.
    mean = np.clip(sums @ x / sums.sum(), shares(-_STEEPEST) @ x, shares(_STEEPEST) @ x)
    return shares(brentq(lambda slope: shares(slope) @ x - mean, -_STEEPEST, _STEEPEST))


def tilts(channel: Channel, events: Floats) -> Floats:
    """Return each bin's relative change at +1σ and at −1σ of the slope, which keep the total."""
    factors = np.exp(np.outer([_TILT, -_TILT], _positions(np.array(channel.edges))))
    return np.asarray(factors * events.sum() / (factors @ events)[:, None] - 1)


def _channels(
    moments: Mapping[str, Floats], binning: Binning
) -> Iterator[tuple[Channel, slice, Floats]]:
    """Yield the channels that have a continuum, each with its bins and its sums and variances."""
    for channel, bins in binning.slices() if moments else ():
        total = np.sum([each[:, bins] for each in moments.values()], axis=0)
        if channel.variable and total[0].sum() > 0:
            yield channel, bins, total


def made_smooth(moments: Mapping[str, Floats], binning: Binning) -> dict[str, Floats]:
    """Give these processes one smooth shape in each region with a `fit`. Each keeps its total."""
    smooth = {process: each.copy() for process, each in moments.items()}
    for channel, bins, (sums, _) in _channels(moments, binning):
        shares = _fitted(sums, np.array(channel.edges))
        for each in smooth.values():
            each[:, bins] = each[:, bins].sum(axis=1, keepdims=True) * [shares, shares**2]
    return smooth


def faked_signal(moments: Mapping[str, Floats], signal: Floats, binning: Binning) -> Floats:
    """Return, for each bin in fb, the signal that a fit with an exponential could find in error.

    It is the larger of what that fit finds in the simulated continuum, less its MC noise, and in a
    power law of the same size and mean.
    """
    faked = np.zeros(binning.size)
    for channel, bins, (sums, variances) in _channels(moments, binning):
        edges, peak = np.array(channel.edges), signal[bins]
        smooth = sums.sum() * (shares := _fitted(sums, edges))
        # A linear fit of the signal, the size and the slope, with the errors of real data.
        terms = np.array([peak, smooth, smooth * _positions(edges)]) / np.sqrt(smooth)
        strength = np.linalg.pinv(terms.T)[0] / np.sqrt(smooth)
        # A bin that few events have reached may seem to have no noise.
        noise = max(strength**2 @ each for each in (variances, variances.sum() * shares))
        found = [without_noise(strength @ (sums - smooth), _NOISE_ERRORS**2 * noise)]
        if edges[0] > 0:
            found.append(strength @ (sums.sum() * _fitted(smooth, np.log(edges)) - smooth))
        faked[bins] = np.abs(found).max() * peak
    return faked


def require_continuum(samples: Samples) -> None:
    """Refuse a continuum that no region can measure."""
    channels = [channel for channel in own_channels(samples.regions) if channel.variable]
    if samples.continuum and not channels:
        raise StatsError("continuum needs a Region with a fit, whose sidebands measure it")
    for channel in channels if samples.continuum else ():
        place = f"the fit of the region {channel.category!r}"
        if len(channel.edges) <= _LEAST_BINS:
            raise StatsError(f"{place} needs at least {_LEAST_BINS} bins to measure a continuum")
        outside = whole = 0.0
        for events in (samples.backgrounds[process].fitted for process in samples.continuum):
            own = events[among(events.category, channel.members)]
            values = np.empty(0) if own.fit_value is None else own.fit_value
            outside += own.weight[(values < channel.edges[0]) | (values > channel.edges[-1])].sum()
            whole += own.weight.sum()
        if whole < 0:
            raise StatsError(f"the continuum is negative in {place}: widen the region")
        if outside > _MOST_OUTSIDE * whole:
            raise StatsError(
                f"{outside / whole:.1%} of the continuum lie beyond the edges of {place}, and its "
                "outer bins would not be smooth: add a Cut at those edges"
            )


def require_known_continuum(
    samples: Samples, moments: Mapping[str, Floats], binning: Binning
) -> None:
    """Refuse a continuum that one more event would outweigh. It has no MC error in the fit."""
    own = {process: moments[process] for process in sorted(samples.continuum)}
    typical = [samples.backgrounds[each].nominal.next_event_weight(np.zeros(1)) for each in own]
    for channel, _, (sums, _) in _channels(own, binning):
        if sums.sum() < np.linalg.norm(typical) * (1 - 1e-9):
            raise EmptyRegionError(
                f"the continuum of {channel.category!r} weighs less than one typical simulated "
                "event, so the limit would be too good: widen that region, or add events"
            )


def _from_sidebands(likelihood: Likelihood) -> list[str]:
    return [name for name in likelihood.names if re.search("continuum_(size|slope)_", name)]


def statistics_only(likelihood: Likelihood) -> Likelihood:
    """Hold all nuisances but the size and the slope of a continuum, which only the data know."""
    return likelihood.without_nuisances(but=_from_sidebands(likelihood))


def systematic(likelihood: Likelihood) -> NDArray[np.bool_]:
    """Mark the constrained nuisances, except a continuum's slope, whose constraint is nominal."""
    return (likelihood.widths() > 0) & ~np.isin(likelihood.names, _from_sidebands(likelihood))
