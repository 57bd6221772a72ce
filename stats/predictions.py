"""What the nuisances make of any histogram: its band before the fit, and its yields after it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..models.result import FitRegion
from .arrays import Floats
from .control_fit import ControlFit, factors_measured_by
from .engine.likelihood import Likelihood
from .engine.loading import load
from .engine.ranking import covariance_of, signed_profile
from .errors import StatsError
from .result import AfterFit, Category, Inference, Predictions
from .settings import StatsSettings, Uncertainties

#: Of the derivatives, in units of each parameter's error.
_STEP = 1e-3
#: Each process's events in some bins, by its name.
Yields = dict[str, Floats]


@dataclass(frozen=True)
class Varied:
    """One process in one histogram, in events."""

    values: Floats
    variances: Floats
    #: By the name of a variation, such as "jes_up".
    variations: Mapping[str, Floats]

    @cached_property
    def changes(self) -> dict[str, Floats]:
        """By nuisance: the changes at +1σ and at −1σ. A missing side mirrors the other."""
        given = {name: values - self.values for name, values in self.variations.items()}

        def change(name: str, side: str, other: str) -> Floats:
            own = given.get(f"{name}_{side}")
            return -given[f"{name}_{other}"] if own is None else own

        return {
            name: np.array([change(name, "up", "down"), change(name, "down", "up")])
            for name in dict.fromkeys(each.rpartition("_")[0] for each in given)
        }

    def shape_at(self, pulls: Mapping[str, float]) -> Floats:
        """Return the histogram with its nuisances at these values, and with its nominal total."""
        moved = self.values.copy()
        for name, (up, down) in self.changes.items():
            pull = pulls.get(name, 0.0)
            moved += abs(pull) * (up if pull > 0 else down)
        moved = np.maximum(moved, np.minimum(self.values, 0))
        # Where negative bins cancel much of the total, no shape can be told from a size.
        has_shape = min(moved.sum(), self.values.sum()) > np.abs(self.values).sum() / 4
        return moved * self.values.sum() / moved.sum() if has_shape else self.values


@dataclass(frozen=True)
class Plotted:
    """One histogram of the selection."""

    backgrounds: Mapping[str, Varied]
    signal: Varied
    region: str | None
    #: An N−1 histogram also holds events that are in no bin of the fit.
    is_fitted: bool
    #: The backgrounds that come from data, and so owe nothing to a cross section.
    estimates: Collection[str] = ()


def _normalisations(
    process: str, plot: Plotted, regions: Sequence[FitRegion], settings: StatsSettings
) -> dict[str, float]:
    """Return the relative sizes of the nuisances that scale a whole background, by their names."""
    sizes, region = settings.uncertainties, plot.region
    common = {"beta_normalisation": settings.beta}
    if process in plot.estimates:
        return common
    if assumed := settings.assumed.get(process):
        return common | {f"xsec_{process}": assumed.uncertainty}
    common["luminosity"] = sizes.luminosity
    if measuring := [each.name for each in regions if process in each.normalises]:
        return common | {f"extrapolation_{process}": 0 if region in measuring else settings.beta}
    return common | dict([sizes.cross_section(process)])


def _mc_variance(plot: Plotted) -> Floats:
    return sum((each.variances for each in plot.backgrounds.values()), 0 * plot.signal.values)


def _band(plot: Plotted, regions: Sequence[FitRegion], settings: StatsSettings) -> Floats:
    """Add each nuisance over the backgrounds, and then all in quadrature with the MC error."""
    changes: dict[str, Floats] = defaultdict(lambda: np.zeros((2, len(plot.signal.values))))
    for process, own in plot.backgrounds.items():
        for name, sides in own.changes.items():
            changes[name] += settings.uncertainties.scale_of(name) * sides
        for name, size in _normalisations(process, plot, regions, settings).items():
            changes[name] += np.outer([size, -size], own.values)
    variance = _mc_variance(plot) * settings.uncertainties.mc_errors
    return np.sqrt(variance + sum(np.abs(c).mean(axis=0) ** 2 for c in changes.values()))


def _channels_of(category: Category, likelihood: Likelihood) -> list[str]:
    names = (f"{category.name}_{side}" for side in ("control", "signal"))
    return [name for name in names if name in likelihood.channels]


def _in_channels(
    by_sample: Mapping[tuple[str, str], Floats], channels: Sequence[str], inference: Inference
) -> Yields:
    """Return each process's events in the bins of these channels."""
    signal = inference.signal_process
    return {
        process: np.concatenate(
            [by_sample.get((name, process), 0 * by_sample[name, signal]) for name in channels]
        )
        for process in (signal, *inference.distribution.backgrounds)
    }


class _Fit:
    """Carries fitted parameters and their covariance over to categories and histograms."""

    def __init__(
        self, inference: Inference, likelihood: Likelihood, best: Floats, covariance: Floats
    ) -> None:
        self._inference, self._likelihood = inference, likelihood
        errors = np.sqrt(covariance.diagonal())
        free = np.flatnonzero(errors)
        steps = _STEP * np.diag(errors)[free]
        self._points = [best, *(best + steps), *(best - steps)]
        self._by_sample = [likelihood.rates.by_sample(each) for each in self._points]
        self._correlation = (covariance / np.outer(*[np.where(errors, errors, 1)] * 2))[
            np.ix_(free, free)
        ]
        is_moved = np.abs(best - likelihood.initial) > _STEP * errors
        self.parameters = {
            likelihood.names[n]: (float(best[n]), float(errors[n]))
            for n in free
            if is_moved[n] or not likelihood.widths()[n]
        }

    def _result(self, yields_at: Callable[[int], Yields], variance: Floats | float = 0) -> AfterFit:
        best, *others = map(yields_at, range(len(self._points)))
        up, down = np.split(np.array([sum(each.values()) for each in others]), 2)
        slopes = (up - down) / (2 * _STEP)
        variance = variance + np.einsum("ib,ib->b", slopes, self._correlation @ slopes)
        values = {process: tuple(own.tolist()) for process, own in best.items()}
        signal = values.pop(self._inference.signal_process)
        return AfterFit(values, signal, tuple(np.sqrt(np.maximum(variance, 0)).tolist()))

    def category(self, category: Category) -> AfterFit:
        channels = _channels_of(category, self._likelihood)
        return self._result(lambda n: _in_channels(self._by_sample[n], channels, self._inference))

    def histogram(
        self, plot: Plotted, categories: Sequence[Category], sizes: Uncertainties
    ) -> AfterFit:
        """Scale each process as the fit does in these categories, and let its shape follow."""
        likelihood, inference = self._likelihood, self._inference
        channels = [name for each in categories for name in _channels_of(each, likelihood)]
        nominal = likelihood.rates.by_sample(likelihood.with_poi(1))
        before = _in_channels(nominal, channels, inference)
        shown = {inference.signal_process: plot.signal, **plot.backgrounds}

        def yields_at(point: int) -> Yields:
            fitted = zip(likelihood.names, self._points[point].tolist(), strict=True)
            pulls = {name: sizes.scale_of(name) * pull for name, pull in fitted}
            after = _in_channels(self._by_sample[point], channels, inference)
            factors = {inference.signal_process: self._points[point][likelihood.poi]} | {
                process: after[process].sum() / own.sum()
                for process, own in before.items()
                if own.sum() > 0
            }
            return {name: factors.get(name, 1) * own.shape_at(pulls) for name, own in shown.items()}

        return self._result(yields_at, _mc_variance(plot) * sizes.mc_errors)


def _fit_of(inference: Inference, regions: Sequence[FitRegion]) -> _Fit:
    measurement = load(inference.workspace)
    likelihood = measurement.likelihood
    if inference.fitted_regions:
        own = [each for each in regions if each.name in inference.fitted_regions]
        controls = ControlFit(
            inference.workspace, likelihood, inference.fitted_regions, factors_measured_by(own)
        )
        return _Fit(inference, likelihood, controls.parameters, controls.covariance)
    assert measurement.data is not None
    profile = signed_profile(likelihood, measurement.data)
    return _Fit(inference, likelihood, profile.best.parameters, covariance_of(profile).matrix)


def _holding(
    region: str | None, regions: Sequence[FitRegion], inference: Inference
) -> list[Category]:
    """Return the categories of the fit that hold a region's events, or the selected ones."""
    own = [each for each in inference.categories if each.name == region]
    if own or any(each.name == region and each.is_control for each in regions):
        return own
    return [each for each in inference.categories if not each.is_control_region]


def predictions(
    plots: Mapping[str, Plotted],
    regions: Sequence[FitRegion],
    settings: StatsSettings,
    inference: Inference | None = None,
) -> Predictions:
    """Return the band of each histogram and, if the inference has fitted data, its yields after."""
    bands = {name: tuple(_band(plot, regions, settings).tolist()) for name, plot in plots.items()}
    if inference is None or (inference.observations == "asimov" and not inference.fitted_regions):
        return Predictions(bands)
    try:
        fit = _fit_of(inference, regions)
    except StatsError as error:
        return Predictions(bands, why_no_fit=f"There are no figures after the fit, as {error}.")
    histograms = {
        name: fit.histogram(plot, holding, settings.uncertainties)
        for name, plot in plots.items()
        if plot.is_fitted and (holding := _holding(plot.region, regions, inference))
    }
    categories = {each.name: fit.category(each) for each in inference.categories}
    return Predictions(bands, histograms, categories, fit.parameters)


def varied_categories(
    inference: Inference, nuisances: Collection[str]
) -> Iterator[tuple[Category, str, Yields]]:
    """Yield the bins of the fit with each of these nuisances at ±1σ, with the variation's name."""
    likelihood = load(inference.workspace).likelihood
    for name in (each for each in likelihood.names if each in nuisances):
        for side, pull in (("up", 1), ("down", -1)):
            parameters = likelihood.with_poi(1)
            parameters[likelihood.names.index(name)] = pull
            by_sample = likelihood.rates.by_sample(parameters)
            for each in inference.categories:
                channels = _channels_of(each, likelihood)
                yield each, f"{name}_{side}", _in_channels(by_sample, channels, inference)
