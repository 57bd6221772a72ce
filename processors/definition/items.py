"""The kinds of item in an analysis' list. Each holds a name and functions of the events."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self, TypeGuard

from ...common.errors import DefinitionError
from ..result import STANDARD_MODEL

#: Takes an awkward array of events, and gives a value for each.
Variable = Callable[[Any], Any]
#: Takes events, and gives their moved objects by the name of the collection.
Move = Callable[[Any], Mapping[str, Any]]

#: Every reader knows these collections, and the config says where a file has them.
STANDARD_OBJECTS = ("jets", "leptons", "photons")
MAX_BINS = 10_000
MAX_FIT_BINS = 200
_BUILT_IN = Path(__file__).parent, Path(__file__).parent.with_name("states")
#: Names become files, ROOT directories and nuisances.
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,59}")
_OWN_NUISANCE = re.compile(r"mu|luminosity|signal_theory|(beta|mc|xsec|norm|extrapolation)_.*")


@dataclass(frozen=True)
class Axis:
    edges: tuple[float, ...]
    label: str

    @staticmethod
    def even(bins: int, low: float, high: float, label: str) -> Axis:
        return Axis(tuple(low + (high - low) * i / bins for i in range(bins + 1)), label)


@dataclass(frozen=True)
class Item:
    name: str
    #: The file and the line that made it, for errors.
    origin: tuple[str, int] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        frame = inspect.currentframe()
        ours = (__file__, "<string>", dataclasses.__file__)
        while frame and frame.f_back:
            if frame.f_code.co_filename not in ours and frame.f_code.co_name != "__post_init__":
                break
            frame = frame.f_back
        self._set("origin", (frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0))
        self._require_name(self.name)

    def __str__(self) -> str:
        return f"{type(self).__name__} {self.name!r}"

    @property
    def is_built_in(self) -> bool:
        """Whether a preset or a config has made it, and not a user's code."""
        return any(map(Path(self.origin[0]).is_relative_to, _BUILT_IN))

    def changed(self, **fields: Any) -> Self:
        """Return a copy with these fields, which errors still trace to this item's line."""
        changed = dataclasses.replace(self, **fields)
        changed._set("origin", self.origin)
        return changed

    def essence(self) -> Self:
        """Return a copy for the cache's keys, without its line and the labels of its axes."""

        def bare(part: Any) -> Any:
            if type(part) is tuple:
                return tuple(map(bare, part))
            if isinstance(part, Axis):
                return Axis(part.edges, "")
            return part.essence() if isinstance(part, Item) else part

        own = copy.copy(self)
        for name, part in vars(self).items():
            own._set(name, bare(part))
        own._set("origin", (self.origin[0], 0))
        return own

    def fault(self, cause: str, place: str | None = None) -> DefinitionError:
        file, line = self.origin
        origin = f"{file}, line {line}" if line else file
        return DefinitionError(f"{place or origin}: {self}: {cause}")

    def _set(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _require(self, holds: object, rule: str) -> None:
        if not holds:
            raise self.fault(rule)

    def _require_name(self, name: object) -> None:
        self._require(
            isinstance(name, str) and _NAME.fullmatch(name),
            "a name is a letter, then up to 59 letters, digits and underscores",
        )

    def _number(self, name: str) -> None:
        given = getattr(self, name)
        is_number = isinstance(given, Real) and not isinstance(given, bool)
        self._require(is_number and not math.isnan(given), f"{name} must be a number")
        self._set(name, float(given))

    def _count(self, name: str, least: int) -> None:
        if (given := getattr(self, name)) is not None:
            is_whole = isinstance(given, Integral) and not isinstance(given, bool)
            self._require(is_whole and given >= least, f"{name} must be a whole number ≥ {least}")
            self._set(name, int(given))

    def _switch(self, name: str) -> None:
        self._require(isinstance(getattr(self, name), bool), f"{name} must be True or False")

    def _functions(self, *required: str, optional: Sequence[str] = ()) -> None:
        for name in (*required, *(n for n in optional if getattr(self, n) is not None)):
            self._require(callable(getattr(self, name)), f"{name} must be a function of the events")

    def _names(self, name: str) -> None:
        given = getattr(self, name)
        given = [given] if isinstance(given, str) else given
        holds = isinstance(given, list | tuple | set) and all(isinstance(n, str) for n in given)
        self._require(holds, f"{name} must be a list of names")
        self._set(name, tuple(sorted(set(given))))

    def _axis(self, given: Any) -> None:
        if isinstance(given, Axis):
            return
        traits = getattr(given, "traits", None)
        self._require(
            traits is not None and traits.ordered and not (traits.circular or traits.growth),
            "its axis must be a hist.axis.Regular, Variable or Integer of fixed range",
        )
        edges = tuple(map(float, given.edges))
        self._require(len(edges) <= MAX_BINS + 1, f"its axis may have at most {MAX_BINS:,} bins")
        self._require(
            all(map(math.isfinite, edges)) and edges[0] < edges[-1],
            "the edges of its axis must be finite and rise",
        )
        self._set("axis", Axis(edges, str(getattr(given, "label", "") or self.name)))


@dataclass(frozen=True)
class Objects(Item):
    """Says which objects count: those above `pt` in GeV, and within `eta` on either side.

    Events get them as a list of this name, in falling pT. The name is "jets", "leptons", "photons",
    "taus" or "tracks". For any other collection, use its name in the file, or give that as
    `source`. `where` is a further condition: it gets these lists, and gives True or False for each
    object. The objects become nodes of the graph, unless `nodes` is False.

    `near` names picked objects. Only what lies `within` that ΔR of one of them then counts, apart
    from pile-up and the leptons' own [tracks](tracks.md). In the graph each is joined to the
    nearest of them, and not to all other nodes.

    >>> from hh_analysis import Objects, branch
    >>> isolated = Objects("leptons", pt=10, where=lambda ls: branch(ls, "IsolationVar") < 0.1)
    >>> large = Objects("fat_jets", source="FatJet", pt=250, eta=2, nodes=False)
    >>> tracks = Objects("tracks", pt=1, near=["b1", "b2"], within=1.5)
    >>> large.pt, isolated.eta
    (250.0, inf)
    """

    _: KW_ONLY
    pt: float = 0.0
    eta: float = math.inf
    where: Variable | None = None
    source: str | None = None
    nodes: bool = True
    near: Sequence[str] = ()
    within: float = math.inf

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("pt", "eta", "within"):
            self._number(name)
            self._require(getattr(self, name) >= 0, f"{name} must be at least 0")
        self._require(self.where is None or callable(self.where), "where must be a function")
        self._switch("nodes")
        self._names("near")
        self._require(self.near or self.within == math.inf, "within needs near")
        self._require(
            not self.near or self.name not in STANDARD_OBJECTS,
            "near is for further collections, such as tracks",
        )
        if self.source is not None:
            self._require_name(self.source)
            self._require(
                self.name not in STANDARD_OBJECTS,
                "it takes no source; the config's [delphes] says where a file has them",
            )


@dataclass(frozen=True)
class Pick(Item):
    """Gives `names` to some of the `Objects` called `of`, and drops the events that lack them.

    It takes the hardest objects that pass `where`, and needs as many as there are names, or
    `exactly` that many. `where` gives True or False for each object; for jets it may be "tagged".
    `among` looks only at so many of the hardest. `charge` is the size of their total charge.

    `smallest` chooses by another rule. It gets the events once for each way to give the names, in
    falling pT, and the way with the smallest value is taken. An infinite value rules a way out.

    `sum` names the sum of their momenta. `marks` names a new field of the whole list, which is True
    for them. The pick is a row of the cutflow, which a `Cut` of the same name shares.

    >>> from hh_analysis import Pick
    >>> b_pair = Pick("two_b_jets", ["b1", "b2"], of="jets", where=lambda jets: jets.tagged)
    >>> same_sign = Pick("two_leptons", ["l1", "l2"], of="leptons", exactly=True, charge=2)
    >>> w = Pick("w", ["j1", "j2"], of="jets", sum="jj", smallest=lambda e: abs(e.jj.mass - 80.4))
    >>> w.names
    ('j1', 'j2')
    """

    names: Sequence[str]
    _: KW_ONLY
    of: str
    where: Variable | str | None = None
    exactly: bool = False
    among: int | None = None
    charge: int | None = None
    smallest: Variable | None = None
    sum: str | None = None
    marks: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        names = [self.names] if isinstance(self.names, str) else self.names
        self._require(isinstance(names, list | tuple) and names, "names must be a list of names")
        self._set("names", tuple(names))
        for name in (*names, self.of, *(n for n in (self.sum, self.marks) if n is not None)):
            self._require_name(name)
        is_tag = isinstance(self.where, str) and (self.of, self.where) == ("jets", "tagged")
        self._require(
            self.where is None or callable(self.where) or is_tag,
            'where must be a function of the objects, or "tagged" for jets',
        )
        self._functions(optional=["smallest"])
        self._switch("exactly")
        self._count("among", len(names))
        self._count("charge", 0)


@dataclass(frozen=True)
class Cut(Item):
    """Keeps the events whose `variable` lies strictly `above` and `below` the bounds.

    Without bounds, `variable` must give True or False. The cut gets a row in the cutflow and an
    N−1 histogram. That takes its bins from `axis`, or from a `Histogram` of the same name, or else
    from the bounds. `also` is a further condition that belongs to the same row.

    >>> from hh_analysis import Cut
    >>> boosted = Cut("pt_bb", lambda events: (events.b1 + events.b2).pt, above=250)
    >>> no_third_jet = Cut("two_jets", lambda events: ak.num(events.jets) == 2)
    >>> boosted.above, boosted.below
    (250.0, None)
    """

    variable: Variable
    _: KW_ONLY
    above: float | None = None
    below: float | None = None
    axis: Any = None
    also: Variable | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._functions("variable", optional=["also"])
        for side in ("above", "below"):
            if getattr(self, side) is not None:
                self._number(side)
        low, high = self.range
        self._require(low < high, f"no value is both above {low:g} and below {high:g}")
        if self.axis is not None:
            self._axis(self.axis)

    @property
    def range(self) -> tuple[float, float]:
        low = -math.inf if self.above is None else self.above
        return low, math.inf if self.below is None else self.below


@dataclass(frozen=True)
class Histogram(Item):
    """Shows `variable` for the events that pass all cuts, or for those of one `region`.

    The variable may give a list for each event. Values of None are left out. It may read
    `events.score`, and the histogram is then filled once the classifier has run.

    >>> from hh_analysis import Histogram
    >>> axis = hist.axis.Regular(20, 0, 400, label="Jet pT [GeV]")
    >>> Histogram("jet_pt", lambda events: events.jets.pt, axis).axis.label
    'Jet pT [GeV]'
    """

    variable: Variable
    axis: Any
    _: KW_ONLY
    region: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._functions("variable")
        self._axis(self.axis)


@dataclass(frozen=True)
class Feature(Item):
    """One number for each event, which the classifier gets as an input.

    >>> from hh_analysis import Feature
    >>> Feature("ht", lambda events: ak.sum(events.jets.pt, axis=1)).name
    'ht'
    """

    variable: Variable

    def __post_init__(self) -> None:
        super().__post_init__()
        self._functions("variable")


@dataclass(frozen=True)
class Region(Item):
    """A part of the fit of its own, for the events `where` a condition holds.

    Without `inverts` it is a category: selected events that get their own score bins. With it, it
    is a control region: one bin of the events that fail any of the cuts named there, and pass all
    others. The backgrounds that it `normalises` float freely in the fit. An event that fits
    several regions goes to the last.

    With `replaces` it is a control region too. Its events are selected with those `Objects`, `Pick`
    and `Cut` items in place of the ones of the same names. It leaves out the events that are
    selected, or that are in a region without `replaces`.

    With `fit`, a `Histogram` of one number for each event, the fit uses that histogram's bins here.
    The outer bins include all beyond them. Both `where` and `fit` may read `events.score`.

    >>> from hh_analysis import Histogram, Region
    >>> category = Region("two_jets", lambda events: ak.num(events.jets) == 2)
    >>> sideband = Region("top", lambda e: e.bb.mass > 150, inverts=["m_bb"], normalises=["tt"])
    >>> mass = Histogram("m_bb", lambda e: e.bb.mass, hist.axis.Regular(3, 95, 140))
    >>> best = Region("best", lambda events: events.score > 0.9, fit=mass)
    >>> category.inverts, sideband.inverts
    ((), ('m_bb',))
    """

    where: Variable | None = None
    _: KW_ONLY
    inverts: Sequence[str] = ()
    normalises: Sequence[str] = ()
    replaces: Sequence[Objects | Pick | Cut] = ()
    fit: Histogram | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._functions(optional=["where"])
        self._names("inverts")
        self._names("normalises")
        given = [self.replaces] if isinstance(self.replaces, Item) else self.replaces
        self._require(
            isinstance(given, list | tuple)
            and all(isinstance(i, Objects | Pick | Cut) for i in given),
            "replaces must be a list of Objects, Pick and Cut items",
        )
        self._set("replaces", tuple(given))
        self._require(
            self.where or self.is_control or self.fit,
            "it needs a condition, a histogram to fit, or items to invert or to replace",
        )
        if self.fit is not None:
            self._require(isinstance(self.fit, Histogram), "fit must be a Histogram")
            self._require(self.fit.region in (None, self.name), "its fit names another region")
            bins = len(self.fit.axis.edges) - 1
            self._require(bins <= MAX_FIT_BINS, f"its fit may have at most {MAX_FIT_BINS} bins")
        self._require(
            self.name not in ("all", "other"),
            "the fit has a category of that name already",
        )

    @property
    def is_control(self) -> bool:
        """Whether its events lie outside the selection."""
        return bool(self.inverts or self.replaces)

    @property
    def fitted(self) -> Histogram | None:
        """Its `fit`, under a name that no histogram of the list can have."""
        if self.fit is None:
            return None
        fitted = self.fit.changed(region=self.name)
        fitted._set("name", f"{self.fit.name} in {self.name}")
        return fitted


@dataclass(frozen=True)
class Nuisance(Item):
    """What `Weight` and `Shift` share."""

    _: KW_ONLY
    up: Any = None
    down: Any = None
    #: None for all simulation.
    processes: Sequence[str] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._functions(optional=["up", "down"])
        self._require(not _OWN_NUISANCE.fullmatch(self.name), "the fit uses that name itself")
        if self.processes is not None:
            self._names("processes")
            self._require(self.processes, "processes is empty; leave it out to name them all")

    @property
    def sides(self) -> dict[str, Any]:
        """The given functions, by the name of their variation."""
        given = {f"{self.name}_up": self.up, f"{self.name}_down": self.down}
        return {name: function for name, function in given.items() if function}


@dataclass(frozen=True)
class Weight(Nuisance):
    """A factor on the weight of simulated events, of all `processes` or of those named.

    `nominal` corrects the yields, and is 1 if left out. `up` and `down` are the factors to use in
    its place at ±1σ, and make a nuisance of this name. A missing side mirrors the other.

    >>> from hh_analysis import Weight
    >>> top_pt = Weight("top_pt", up=lambda e: 1 + e.b1.pt / 2000, processes=["tt"])
    >>> list(top_pt.sides)
    ['top_pt_up']
    """

    nominal: Variable | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._functions(optional=["nominal"])
        self._require(self.nominal or self.sides, "it needs nominal, up or down")


@dataclass(frozen=True)
class Shift(Nuisance):
    """A nuisance that moves the objects of simulated events. Cuts and scores are made again.

    `up` and `down` get events with the lists of all `Objects`, such as `jets`, accepted or not, and
    their `met`. They return the moved four-vectors of any of these, by name, in any order. They may
    also change `tagged`, `true_b`, `charge` and `flavour`. Unless `met` is returned, it makes up
    for the change of the accepted objects. A missing side mirrors the other.

    >>> from hh_analysis import Shift
    >>> scale = Shift("lepton_scale", up=lambda events: {"leptons": events.leptons * 1.005})
    >>> list(scale.sides)
    ['lepton_scale_up']
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.sides, "it needs up or down")


@dataclass(frozen=True)
class Estimate(Item):
    """A background from data: the data of a control `region`, less its simulation, times `factor`.

    Those events then count as selected, and are scored, binned and drawn like all others. `factor`
    is a number, or a function of the region's events, such as a fake factor. For the ABCD method it
    is the names of two more control regions, and stands for the first one's yield over the second
    one's. None of these regions is fitted itself.

    `uncertainty` is the relative size of the nuisance `estimate_NAME`, again a number or a
    function. The statistical error of the data is added to it.

    >>> from hh_analysis import Estimate
    >>> fakes = Estimate("fakes", region="same_sign", factor=1.2, uncertainty=0.4)
    >>> soft = Estimate("soft", region="loose", factor=lambda events: 5 / events.l2.pt)
    >>> Estimate("multijet", region="C", factor=["B", "D"]).regions
    ('C', 'B', 'D')
    """

    _: KW_ONLY
    region: str
    factor: Variable | float | Sequence[str] = 1.0
    uncertainty: Variable | float = 0.3

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(isinstance(self.region, str), "region must be the name of a Region")
        factor, size = self.factor, self.uncertainty
        if isinstance(factor, list | tuple):
            are_names = len(factor) == 2 and all(isinstance(name, str) for name in factor)
            self._require(are_names, 'a ratio needs the names of two regions, as in ["B", "D"]')
            self._set("factor", tuple(factor))
            self._require(len(set(self.regions)) == 3, "its three regions must differ")
        else:
            self._require(
                callable(factor) or (_is_finite(factor) and factor > 0),
                "factor must be a positive number, a function of the events or two regions' names",
            )
        self._require(
            callable(size) or (_is_finite(size) and size >= 0),
            "uncertainty must be a number from 0 up, such as 0.3 for 30%, or a function",
        )

    @property
    def regions(self) -> tuple[str, ...]:
        """The region of its events, and then those of any ratio."""
        return self.region, *(self.factor if isinstance(self.factor, tuple) else ())

    @property
    def nuisance(self) -> str:
        """The name of the nuisance that `uncertainty` sizes."""
        return f"estimate_{self.name}"


@dataclass(frozen=True)
class Hypothesis(Item):
    """Another signal with a limit of its own, made by reweighting the fileset's hypothesis `of`.

    `weight` is the new cross section over the old one, for each event: a number, or a function of
    what `branch` reads of the events. It is worked out for every event before any cut, so the
    total cross section follows. `parameters` place the signal in a scan, as in `{"mass": 300}`.

    >>> from hh_analysis import Hypothesis, branch
    >>> heavy = Hypothesis("heavy", weight=lambda e: branch(e, "Event.MHH") / 400)
    >>> double = Hypothesis("double", weight=2, parameters={"strength": 2})
    >>> heavy.of, double.parameters
    ('SM', {'strength': 2.0})
    """

    _: KW_ONLY
    of: str = STANDARD_MODEL
    weight: Variable | float
    parameters: Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(isinstance(self.of, str), "of must be the name of a hypothesis")
        self._require(
            callable(self.weight) or (_is_finite(self.weight) and self.weight > 0),
            "weight must be a positive number, or a function of the events",
        )
        given = {} if self.parameters is None else self.parameters
        self._require(
            isinstance(given, Mapping)
            and all(isinstance(key, str) and _is_finite(value) for key, value in given.items()),
            'parameters must be finite numbers by name, as in {"mass": 300}',
        )
        self._set("parameters", {key: float(value) for key, value in given.items()})

    def _require_name(self, name: object) -> None:
        """Allow names such as "kl=-2.5", as a fileset does."""
        is_text = isinstance(name, str) and name.isprintable() and 0 < len(name.strip()) <= 60
        self._require(is_text, "its name must be a text of up to 60 characters")


def everywhere(events: Any) -> Any:
    """Return the condition that every event meets."""
    return events.entry >= 0


def _is_finite(given: object) -> TypeGuard[float]:
    return isinstance(given, Real) and not isinstance(given, bool) and math.isfinite(given)
