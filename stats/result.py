"""What the statistics stages hand on. Every type survives `asdict`, JSON and pydantic.

Limits are on μ = σ_hh/σ_SM, and yields are events at `Inference.luminosity_fb`.
A bin holds the scores from its lower edge up to its upper one, which only the last includes.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from ..models.result import BinContents

#: An expected limit is infinite where an experiment would exclude no signal. JSON has null for it.
Expected = Annotated[float, BeforeValidator(lambda value: math.inf if value is None else value)]
#: −2σ, −1σ, median, +1σ, +2σ.
Band = tuple[Expected, Expected, Expected, Expected, Expected]


@dataclass(frozen=True)
class Bound:
    parameter: str
    value: float


@dataclass(frozen=True)
class Significance:
    """How far the signal stands out, in standard deviations: √q₀ from the asymptotic formulae."""

    #: None without data or pseudo-data, and 0 if they lie below the background.
    observed: float | None
    #: The median for a signal with μ = 1.
    expected: float
    #: The chance that the background alone gives at least these significances.
    p0_observed: float | None
    p0_expected: float


@dataclass(frozen=True)
class Limit:
    """The CLs limit of one workspace, as `limit.json` holds it."""

    #: The confidence level.
    cl: float
    #: The expected limits at −2σ, −1σ, the median, +1σ and +2σ, from the asymptotic formulae.
    expected: Band
    #: The observed limit from the same formulae. None without data or pseudo-data.
    observed: float | None
    #: The name of the workspace's measurement that was taken.
    measurement: str | None = None
    #: The limit from toys. None unless they were asked for or needed.
    toys: ToyLimit | None = None
    #: Which limit to quote: "asymptotic", or "toys" where the background is too small for the
    #: formulae.
    quoted: Literal["asymptotic", "toys"] = "asymptotic"
    #: The nuisances that reached a bound in a fit for the asymptotic limits.
    bounds_reached: tuple[Bound, ...] = ()
    #: Sentences to show beside the limit: on bounds, on why toys are quoted, on missing data.
    notes: tuple[str, ...] = ()
    #: The `observed` and the `expected` significance. None in results up to 0.7.0, as is `engine`.
    significance: Significance | None = None
    #: The program that gave the asymptotic limits and the significance, with its version.
    engine: str | None = None

    def __repr__(self) -> str:
        expected, observed = self.expected[2], self.observed
        if self.toys and self.quoted == "toys":
            expected, observed = self.toys.expected, self.toys.observed
        seen = "" if observed is None else f", {observed:.3g} from the observations"
        return f"<Limit at {100 * self.cl:g}% CL ({self.quoted}): {expected:.3g} expected{seen}>"

    @property
    def to_quote(self) -> tuple[float | None, Band]:
        """The observed limit and the five expected ones, by the method that `quoted` names."""
        if self.quoted == "toys" and self.toys and self.toys.expected_band:
            return self.toys.observed, self.toys.expected_band
        return self.observed, self.expected

    @property
    def highest(self) -> float:
        """The largest of the asymptotic limits that is finite."""
        return max(mu for mu in (*self.expected, self.observed or 0) if mu < math.inf)


@dataclass(frozen=True)
class Answers:
    """One expected quantity in four ways, with nuisances at their nominal values."""

    #: Binned, with every nuisance fixed.
    stat_only: float
    #: Binned, with the full model.
    with_systematics: float
    #: The full model, with one bin above the working point and nothing else. None only in a
    #: combination with results of 0.8.0 or earlier.
    single_bin: float | None
    #: S/√(B + (βB)²) above the working point. Its limit is at 2σ, whatever the CL.
    counting: float


@dataclass(frozen=True)
class Estimate:
    value: float
    #: From the finite number of simulated events.
    error: float


@dataclass(frozen=True)
class WorkingPoint:
    score: float
    #: What `score` really keeps of the selected events.
    signal_efficiency: float
    background_efficiency: float
    #: True if the requested efficiency left too little background for the binning rule.
    lowered: bool
    signal_events: float
    signal_error: float
    background_events: float
    background_error: float
    #: (Σw)²/Σw² over hard events.
    effective_signal_events: float
    effective_background_events: float
    #: Above `score`, for the signal and then each background.
    xsec_fb: dict[str, Estimate]


@dataclass(frozen=True)
class Category:
    """The bins of the fit, before fitting."""

    #: "all", one of `Scores.split_names`, that of a `Region`, or "other" for the rest.
    name: str
    #: Rising to 1. They start or end at the working point if the fit leaves out one side of it.
    edges: tuple[float, ...]
    signal: BinContents
    #: Largest first. Negative weights can make a small background negative in a bin.
    backgrounds: dict[str, BinContents]
    total_background: BinContents
    #: Of the total background: all nuisances, MC statistics included, in quadrature.
    uncertainty: tuple[float, ...]
    #: Data or pseudo-data: None if there is none, and None in each blinded bin.
    data: tuple[float | None, ...] | None
    #: It then has one bin, unless it has a `variable`.
    is_control_region: bool = False
    #: The label of the axis of its region's `fit`, which `edges` then belong to, or None.
    variable: str | None = None


@dataclass(frozen=True)
class Roc:
    #: Weighted by cross section.
    auc: float
    #: From (0, 0) to (1, 1).
    signal_efficiency: tuple[float, ...]
    background_efficiency: tuple[float, ...]
    #: At the requested working point, even if that was lowered.
    background_efficiency_at_target: float


@dataclass(frozen=True)
class ScoreDistribution:
    """The score in fine bins, for figures."""

    edges: tuple[float, ...]
    signal: BinContents
    backgrounds: dict[str, BinContents]
    #: Recorded data: None if there is none, and None in each blinded bin.
    data: tuple[float | None, ...] | None
    #: Eq. 11 above each lower edge, at β = 0 and at `Inference.beta`.
    #: None where the background above that edge fails the binning rule.
    significance_stat_only: tuple[float | None, ...]
    significance_with_beta: tuple[float | None, ...]
    #: The bins are about even in −ln(1 − score + `top_width`). None if they are even in the score.
    top_width: float | None = None
    #: Of the total background, as in `Category`. Only the opened bins have it.
    uncertainty: tuple[float, ...] | None = None


@dataclass(frozen=True)
class BestFit:
    #: May be negative, down to where it cancels 90% of a bin's fitted background.
    mu: float
    #: Positive distances to where −2 ln L has risen by 1.
    #: `error_down` is None if that lies beyond the lowest μ.
    error_down: float | None
    error_up: float
    #: √q₀ of the data or pseudo-data. None if a negative background rules out μ = 0.
    significance: float | None


@dataclass(frozen=True, kw_only=True)
class _Fit:
    """What the fit of one analysis and that of several both have."""

    #: The amount of data, in fb⁻¹.
    luminosity_fb: float
    #: The name under which the SM signal appears: those of its processes, joined by " + ".
    signal_process: str
    #: What the workspace holds: "asimov", "injected" or "data". Only the last gives a result that
    #: may be called observed.
    observations: Literal["asimov", "injected", "data"]
    #: A plain pyhf workspace, for workspace.json.
    workspace: dict[str, Any]
    #: The `Limit` of `workspace`. With data or pseudo-data its expected limits use nuisances fitted
    #: at μ = 0, as pyhf's do, and so differ from `expected_limit`.
    limit: Limit
    #: The expected significance, as four `Answers`.
    significance: Answers
    #: The median expected limit, as four `Answers`.
    expected_limit: Answers
    #: The MC errors of `significance`. None if the simulated events are too few to tell.
    significance_mc_error: Answers | None
    #: The same for `expected_limit`.
    expected_limit_mc_error: Answers | None
    #: The fitted `mu` with its errors. None without data or pseudo-data.
    best_fit: BestFit | None
    #: Sentences to show beside the limit: its own notes, and where the sample forced a departure
    #: from the settings.
    notes: tuple[str, ...]
    #: The control regions whose recorded data a blind analysis has fitted. All other bins of
    #: `workspace` hold what that fit expects, and `limit` follows from it.
    fitted_regions: tuple[str, ...] = ()
    #: The backgrounds that an `Estimate` has made from data.
    estimates: tuple[str, ...] = ()


@dataclass(frozen=True)
class Inference(_Fit):
    """The fit of the headline signal. Limits are on μ, and yields are in events."""

    #: The relative uncertainty of the background.
    beta: float
    #: The score that keeps the chosen share of the signal, and the yields above it.
    working_point: WorkingPoint
    #: The bins of the fit in each category, with their yields before fitting.
    categories: tuple[Category, ...]
    #: False if even one bin of all selected events fails the binning rule.
    binning_rule_met: bool
    #: The signal's efficiency against the background's, and the area `auc` under that curve.
    roc: Roc
    #: The scores in fine, even bins.
    distribution: ScoreDistribution
    #: The scores in bins that narrow towards 1, with an edge at the working point. None in results
    #: up to 0.7.0.
    opened_distribution: ScoreDistribution | None = None

    @property
    def backgrounds(self) -> tuple[str, ...]:
        """The names of the backgrounds, largest first."""
        return tuple(self.distribution.backgrounds)

    def __repr__(self) -> str:
        return (
            f"<Inference of {self.signal_process} at {self.luminosity_fb:g} fb⁻¹: "
            f"{self.limit!r}, {len(self.notes)} notes>"
        )


@dataclass(frozen=True)
class CombinedPart:
    """One analysis of a combination, fitted alone."""

    name: str
    preset: str
    signal_process: str
    beta: float
    #: It has no observed limit if the combination is blind.
    limit: Limit
    #: Expected, with the full model.
    significance: float


@dataclass(frozen=True)
class CombinedNuisance:
    """Says how a combination treats the nuisances of one name."""

    name: str
    #: The analyses that have it.
    parts: tuple[str, ...]
    #: Whether one parameter serves them all. Otherwise each has its own, named "PART:NAME".
    shared: bool
    #: Whether that is the user's choice, against the rule.
    overridden: bool


@dataclass(frozen=True)
class Combination(_Fit):
    """The fit of several analyses together, which is blind if any of them is.

    Its channels are named "PART:CHANNEL", and its MC errors follow from those of the analyses.
    """

    #: The β of all the analyses, or None if they differ.
    beta: float | None
    #: The names of the backgrounds of all the analyses.
    backgrounds: tuple[str, ...]
    #: For each analysis, its `name`, its own `limit` and its expected `significance`.
    parts: tuple[CombinedPart, ...]
    #: For each `name` of a nuisance, the `parts` that have it and whether it is `shared`.
    nuisances: tuple[CombinedNuisance, ...]

    def __repr__(self) -> str:
        return f"<Combination of {', '.join(part.name for part in self.parts)}: {self.limit!r}>"


#: The fit of one analysis, or of several.
Fitted = Inference | Combination


@dataclass(frozen=True)
class AfterFit:
    """The events in the bins of one figure, with the fitted values of all parameters."""

    backgrounds: dict[str, tuple[float, ...]]
    #: At the fitted μ.
    signal: tuple[float, ...]
    #: Of the sum of all these, with the correlations of the parameters.
    uncertainty: tuple[float, ...]


@dataclass(frozen=True)
class Predictions:
    """What the nuisances and the fit make of each histogram, as `predictions.json` holds it."""

    #: By histogram: the uncertainty of its total background before any fit.
    uncertainties: dict[str, tuple[float, ...]] = field(default_factory=dict)
    #: By histogram and by category of the fit. Both are empty if no data were fitted.
    histograms: dict[str, AfterFit] = field(default_factory=dict)
    categories: dict[str, AfterFit] = field(default_factory=dict)
    #: By free factor or nuisance that the fit has moved: its value and its error.
    parameters: dict[str, tuple[float, float]] = field(default_factory=dict)
    #: A sentence, if data were fitted and there is still nothing to show.
    why_no_fit: str | None = None
    format: int = 1


@dataclass(frozen=True)
class ClsScan:
    mu: tuple[float, ...]
    #: One for each μ.
    expected: tuple[Band, ...]
    observed: tuple[float, ...] | None


@dataclass(frozen=True)
class LimitCurve:
    """Median expected limits at one β, one for each luminosity."""

    #: None for a combination of analyses that differ in it.
    beta: float | None
    #: The full model: at β = 0 the other nuisances remain.
    binned: tuple[float, ...]
    counting: tuple[float, ...]


@dataclass(frozen=True)
class LuminosityScan:
    luminosity_fb: tuple[float, ...]
    #: True where a bin expects fewer background events than the binning rule asks for.
    sparse: tuple[bool, ...]
    curves: tuple[LimitCurve, ...]


@dataclass(frozen=True)
class LuminosityNeeded:
    """The fb⁻¹ that a significance takes, or None beyond `DiscoveryScan.max_luminosity_fb`."""

    sigma: float
    stat_only: float | None
    with_systematics: float | None
    counting: float | None


@dataclass(frozen=True)
class DiscoveryScan:
    luminosity_fb: tuple[float, ...]
    sparse: tuple[bool, ...]
    stat_only: tuple[float, ...]
    with_systematics: tuple[float, ...]
    counting: tuple[float, ...]
    #: For 2σ, 3σ and 5σ.
    needed: tuple[LuminosityNeeded, ...]
    max_luminosity_fb: float


@dataclass(frozen=True)
class Interval:
    """An open end is the end of the scan: the allowed values go on beyond it."""

    low: float
    high: float
    open_low: bool
    open_high: bool


@dataclass(frozen=True)
class LikelihoodCurve:
    """−2 Δln L against one parameter, with the nuisances fitted at each of its values."""

    values: tuple[float, ...]
    rise: tuple[float, ...]
    best: float
    #: Where the rise is below 1 and below 3.84, in rising pieces.
    interval_68: tuple[Interval, ...]
    interval_95: tuple[Interval, ...]


@dataclass(frozen=True)
class LikelihoodCurves:
    #: Of the data or pseudo-data, or else of the Asimov data with the signal.
    fitted: LikelihoodCurve
    #: The same, with the constrained nuisances held at their fitted values.
    stat_only: LikelihoodCurve
    #: Of the Asimov data with the signal, unless `fitted` is that.
    expected: LikelihoodCurve | None


@dataclass(frozen=True)
class CouplingPlane:
    """−2 Δln L against two couplings, which here change the signal alone.

    The third coupling has one value, the Standard Model's.
    """

    kappa_lambda: tuple[float, ...]
    kappa_t: tuple[float, ...]
    #: One row for each value on the second of the `axes`.
    rise: tuple[tuple[float, ...], ...]
    #: In the order of the `axes`.
    best: tuple[float, float]
    c2: tuple[float, ...] = (0.0,)
    axes: tuple[str, str] = ("kappa_lambda", "kappa_t")


@dataclass(frozen=True)
class AllowedKappa:
    """The values of a coupling that are not excluded, in rising pieces: one, maybe two, or none.

    Expected intervals assume no Higgs pairs at all, as the limits do.
    """

    stat_only: tuple[Interval, ...]
    with_systematics: tuple[Interval, ...]
    counting: tuple[Interval, ...]
    observed: tuple[Interval, ...] | None


@dataclass(frozen=True, kw_only=True)
class CouplingScan:
    """Limits on σ_hh/σ_SM with the signal's shape and acceptance at each value of one coupling.

    A limit is None where the simulated signal is too poorly known to give one.
    """

    #: The predicted σ/σ_SM. A value is excluded where the limit lies below it.
    theory: tuple[float, ...]
    expected: tuple[Band | None, ...]
    observed: tuple[float | None, ...] | None
    stat_only: tuple[float | None, ...]
    counting: tuple[float | None, ...]
    #: Above the working point, at the predicted cross section.
    signal_events: tuple[Estimate, ...]
    #: The background does not depend on the couplings, so this holds for all points or none.
    sparse: bool
    allowed: AllowedKappa
    #: Its expected intervals assume the Standard Model. None only in results up to 0.4.0.
    likelihood: LikelihoodCurves | None = None
    #: σ_SM before any decay, if the datasets state it.
    standard_fb: float | None = None
    #: Whether the higher-order σ(κλ) normalises the signal, in place of the samples' own.
    higher_order: bool = False


@dataclass(frozen=True, kw_only=True)
class KappaScan(CouplingScan):
    """The scan of the Higgs self-coupling κλ."""

    method: Literal["event_weights", "morphing"]
    kappa_lambda: tuple[float, ...]
    #: Against κλ and κt. None only in results up to 0.4.0.
    plane: CouplingPlane | None = None


@dataclass(frozen=True, kw_only=True)
class ContactScan(CouplingScan):
    """The scan of c₂, the contact coupling of two top quarks to two Higgs bosons."""

    c2: tuple[float, ...]
    #: Against κλ and c₂, and against κt and c₂.
    planes: tuple[CouplingPlane, ...]


@dataclass(frozen=True)
class RankedNuisance:
    name: str
    #: Distance from nominal and error after the fit, in units of the error before it.
    #: None for a free factor, as are its impacts before the fit.
    pull: float | None
    constraint: float | None
    #: Change of the fitted μ with this nuisance moved by its error after the fit.
    impact_up: float
    impact_down: float
    #: The same with its error before the fit.
    prefit_impact_up: float | None
    prefit_impact_down: float | None
    #: In words. None only in results of versions up to 0.4.0.
    label: str | None = None


@dataclass(frozen=True)
class Ranking:
    #: "asimov" is background plus the SM signal, so its pulls are zero.
    fitted_to: Literal["asimov", "injected", "data"]
    best_fit: BestFit
    #: Largest impact first.
    nuisances: tuple[RankedNuisance, ...]


@dataclass(frozen=True)
class Scans:
    """All at the binning of the `Inference` that they were made from."""

    cls: ClsScan
    luminosity: LuminosityScan
    discovery: DiscoveryScan
    kappa: KappaScan | None
    #: A sentence, if `kappa` is None.
    why_no_kappa: str | None
    ranking: Ranking
    c2: ContactScan | None = None
    #: A sentence, if there is a scan of κλ and none of c₂. Results up to 0.8.0 have neither.
    why_no_c2: str | None = None

    @property
    def couplings(self) -> dict[str, KappaScan | ContactScan]:
        """The scans of couplings that there are, by their keys."""
        scans: dict[str, KappaScan | ContactScan | None] = {"kappa": self.kappa, "c2": self.c2}
        return {key: scan for key, scan in scans.items() if scan}


@dataclass(frozen=True)
class ToyLimit:
    """Errors come from the finite number of toys and of tested μ."""

    cl: float
    toys: int
    seed: int
    #: The median.
    expected: Expected
    expected_error: Expected
    observed: float | None
    observed_error: float | None
    asymptotic: Limit
    #: None only in results of version 0.3.0.
    expected_band: Band | None = None
    #: CLs at μ = 1, if that lies among the tested μ.
    cls_observed: float | None = None
    cls_expected: Band | None = None


@dataclass(frozen=True)
class Sensitivity:
    """The headline figures alone, for studies that compare many scores."""

    significance: Answers
    expected_limit: Answers
    allowed_kappa: AllowedKappa | None
    working_point: WorkingPoint
    roc: Roc
    notes: tuple[str, ...]
    #: The likelihood against κλ, whose intervals assume the Standard Model.
    kappa_likelihood: LikelihoodCurve | None = None
