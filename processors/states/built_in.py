"""What each preset's final state brings to the list."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..definition.items import Item, Variable
from ..settings import Variations
from .bbll import interference, rules, selection, variables
from .bbll.defaults import CUTS, SPLIT_NAMES, Cuts, TrackUse
from .bbyy import selection as photons
from .bbyy.variables import VARIABLES as PHOTON_VARIABLES


@dataclass(frozen=True)
class BuiltIn:
    """The part of an analysis that is there before the user's items. By default it is nothing."""

    #: What an export says that the analysis is.
    title: str = "A search in a final state of its authors' own"
    items: Callable[[Cuts], Sequence[Item]] = lambda cuts: ()
    #: A config can cut on them, and the richer classifiers take them as inputs.
    variables: Mapping[str, Variable] = field(default_factory=dict)
    #: The N−1 histograms that are not named after their cut.
    plot_names: Mapping[str, str] = field(default_factory=dict)
    #: Tells apart the two categories that the config's `categories` asks for.
    split: Variable | None = None
    #: Their names: that of the events for which `split` is False, and that of the others.
    split_names: tuple[str, ...] = ()
    #: Gives each rule that its picks impose, with invented candidates that break it.
    broken_rules: Callable[..., Iterable[tuple[str, Any]]] = lambda found, view: ()
    #: Gives those of its own nuisances that a config asks for.
    nuisances: Callable[[Variations], Sequence[Item]] = lambda variations: ()
    #: Gives the items that the config's `tracks` adds.
    tracks: Callable[[TrackUse], Sequence[Item]] = lambda use: ()
    #: The further variables that need those.
    track_variables: Mapping[str, Variable] = field(default_factory=dict)
    #: Whether the config's [selection] sets the thresholds of its items.
    has_thresholds: bool = False
    #: Its last cut, if that is known to remove much. Blinded data are shown only before it.
    blind_from: str | None = None
    #: Those of its items that read the score.
    read_score: Sequence[Item] = ()

    @property
    def all_variables(self) -> dict[str, Variable]:
        return {**self.variables, **self.track_variables}


STATES = {
    "blank": BuiltIn(),
    "bbll": BuiltIn(
        "A search for Higgs pairs with two b jets, two leptons and missing pT",
        selection.items,
        variables.VARIABLES,
        selection.PLOT_NAMES,
        variables.same_flavour,
        SPLIT_NAMES,
        rules.broken,
        interference.nuisances,
        selection.tracks,
        variables.TRACK_VARIABLES,
        has_thresholds=True,
        blind_from=CUTS[-1],
    ),
    "bbyy": BuiltIn(
        "A search for Higgs pairs with two b jets and two photons",
        lambda cuts: photons.ITEMS,
        PHOTON_VARIABLES,
        read_score=photons.REGIONS,
    ),
}
