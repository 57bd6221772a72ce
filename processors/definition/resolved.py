"""A preset's list, changed by a config and by the user's items, and sorted by kind."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from ...common.documents import nearest
from ...common.errors import DefinitionError
from ..cms import corrections
from ..cms import rows as campaign_rows
from ..result import FitRegion, Plot
from ..settings import Bounds, Cuts, SelectionSettings
from ..states.bbll.selection import guaranteed, with_acceptance
from ..states.built_in import STATES, BuiltIn
from .estimates import require_sound_estimates
from .final_state import FinalState
from .generator_weights import GeneratorWeights, MemberWeights
from .items import (
    Axis,
    Cut,
    Estimate,
    Feature,
    Histogram,
    Item,
    Nuisance,
    Objects,
    Pick,
    Region,
    Shift,
    Weight,
    everywhere,
)
from .uncertainties import uncertainties

Kind = TypeVar("Kind", bound=Item)

MAX_ITEMS = 1000
#: The first row of every cutflow, and the second of a list that has no pick and no cut.
_ALL, _SELECTED = "all", "selected"
#: histograms.root has these beside the user's.
_OWN_HISTOGRAMS = ("cutflow", "cutflow_unweighted", "n_minus_1", "score", "fit")


class BoundsError(DefinitionError):
    """A fault in the table [cuts] of a config."""


@dataclass(frozen=True)
class Definition:
    """The whole list of one run."""

    final_state: FinalState
    cuts: tuple[Cut, ...]
    #: Those that are filled as the events are selected.
    histograms: tuple[Histogram, ...]
    features: tuple[Feature, ...]
    regions: tuple[Region, ...]
    nuisances: tuple[Nuisance, ...]
    #: Of the cutflow. Each but the first has a pick, a cut or both.
    rows: tuple[str, ...]
    built_in: BuiltIn
    #: By the name of each region that replaces items: the list that selects it, as its one region.
    replaced: Mapping[str, Definition] = field(default_factory=dict)
    #: The histograms that cannot be filled before the events have scores.
    late_histograms: tuple[Histogram, ...] = ()
    #: The names of the regions whose events are not known before that, and of those that have an
    #: item which reads the score.
    late_regions: frozenset[str] = frozenset()
    scored_regions: frozenset[str] = frozenset()
    #: The items that read the score, each as `str` gives it.
    read_score: tuple[str, ...] = ()
    #: The backgrounds that come from data.
    estimates: tuple[Estimate, ...] = ()

    @staticmethod
    def of(
        settings: SelectionSettings,
        added: Sequence[Item] | None = None,
        *,
        is_of_region: bool = False,
    ) -> Definition:
        """Join the preset's items and the user's, which by default are those of the settings.

        The list that selects one region has none of the preset's regions.
        """
        if added is None:
            added = settings.added.open() if settings.added else ()
        _require_distinct(added)
        built_in, own = STATES[settings.state], FinalState(_of_kind(Objects, added), ())
        preset = built_in.items(with_acceptance(settings.cuts, own.acceptance))
        preset = [*preset, *built_in.tracks(settings.tracks)]
        variables = [Feature(*pair) for pair in built_in.all_variables.items()]
        features = _by_name(Feature, variables, added)
        if missing := [name for name in settings.features if name not in features]:
            raise DefinitionError(
                f"The classifier needs the feature {missing[0]!r}, which is not built in. "
                "Give the file that defines it with --analysis."
            )
        picks, cuts = _picks(preset, added), _cuts(settings, preset, added, features)
        rows = _rows(preset, added, picks, cuts, settings.campaign_rows) or [_SELECTED]
        definition = Definition(
            FinalState(
                _of_kind(Objects, preset, added), tuple(picks[row] for row in rows if row in picks)
            ),
            tuple(cuts[row] for row in rows if row in cuts),
            _of_kind(Histogram, added),
            tuple(features[name] for name in settings.features),
            _of_kind(Region, () if is_of_region else preset, added),
            (),
            (_ALL, *rows),
            built_in,
        )
        definition._require_known_names()
        stored = [MemberWeights(each.name, members=each) for each in settings.members]
        assumed = definition._preset_nuisances(settings)
        nuisances = _of_kind(Nuisance, assumed, preset, added, stored)
        replaced = {
            region.name: definition._of_region(region, settings, added)
            for region in definition.regions
            if region.replaces
        }
        definition = replace(definition, nuisances=nuisances, replaced=replaced)
        read_score = (*map(str, built_in.read_score), *settings.read_score)
        definition = definition._waiting_for_scores(read_score, definition.regions)
        definition = replace(definition, estimates=_of_kind(Estimate, added))
        require_sound_estimates(definition)
        return definition

    def _waiting_for_scores(self, read: tuple[str, ...], regions: Sequence[Region]) -> Definition:
        """Set apart all that depends on the items that `read` the score."""
        # One region takes events from another of its kind, so they all wait together.
        kinds = {each.is_control for each in regions if str(each) in read}
        late = frozenset(each.name for each in regions if each.is_control in kinds)
        every = (*self.histograms, *self.late_histograms)
        waiting = tuple(each for each in every if str(each) in read or each.region in late)
        scored = {each.name for each in regions if str(each) in read or str(each.fitted) in read}
        scored |= {each.region for each in every if each.region and str(each) in read}
        return replace(
            self,
            histograms=tuple(each for each in every if each not in waiting),
            late_histograms=waiting,
            late_regions=late,
            scored_regions=frozenset(scored),
            read_score=read,
            replaced={
                n: own._waiting_for_scores(read, regions) for n, own in self.replaced.items()
            },
        )

    def waits(self, region: Region) -> bool:
        """Say whether a region has functions that run only after the classifier."""
        return bool(region.fit) or region.name in self.late_regions | self.scored_regions

    @property
    def has_late_items(self) -> bool:
        """Whether any function runs only after the classifier."""
        return bool(self.late_histograms) or any(map(self.waits, self.regions))

    def _of_region(
        self, region: Region, settings: SelectionSettings, added: Sequence[Item]
    ) -> Definition:
        """Return the list with a region's own items in place of those of their names."""
        _require_distinct(region.replaces)
        state = self.final_state
        known = {str(item) for item in (*state.objects, *state.picks, *self.cuts)}
        for item in region.replaces:
            if str(item) not in known:
                raise region.fault(f"the list has no {item} to replace")
        others = (item for item in added if not isinstance(item, Region | Histogram | Estimate))
        items = {str(item): item for item in (*others, *region.replaces)}
        cuts = _by_name(Cut, region.replaces)
        bounds = {name: each for name, each in settings.bounds.items() if name not in cuts}
        alone = region.changed(replaces=(), where=region.where or everywhere)
        shown = (each for each in self.histograms if each.region == region.name)
        own = [*items.values(), alone, *shown]
        return Definition.of(replace(settings, bounds=bounds), own, is_of_region=True)

    @property
    def first_of_candidates(self) -> int:
        """The place of the first row that holds only candidates: that of the last pick."""
        return max((self.rows.index(pick.name) for pick in self.final_state.picks), default=1)

    def n_minus_1_name(self, cut: str) -> str:
        """Return the name of that cut's N−1 histogram."""
        return f"n_minus_1/{self.built_in.plot_names.get(cut, cut)}"

    @property
    def fit_regions(self) -> tuple[FitRegion, ...]:
        return tuple(
            FitRegion(
                r.name,
                r.is_control,
                tuple(r.normalises),
                (*r.inverts, *_by_name(Cut, r.replaces)),
                r.fit.axis.label if r.fit else None,
                r.fit.axis.edges if r.fit else (),
                r.name in self.scored_regions,
                is_fitted=not any(r.name in each.regions for each in self.estimates),
            )
            for r in self.regions
        )

    @property
    def plots(self) -> dict[str, Plot]:
        """What each histogram shows, by its name."""
        plots = {}
        for cut in self.cuts:
            axis = cut.axis or self._axis_for(cut)
            above, below = (bound if math.isfinite(bound) else None for bound in cut.range)
            name = self.n_minus_1_name(cut.name)
            plots[name] = Plot(axis.label, axis.edges, cut.name, above, below)
        return plots | _plots(self.histograms)

    @property
    def late_plots(self) -> dict[str, Plot]:
        """The same for the histograms that wait for the scores."""
        return _plots(self.late_histograms)

    def weights(self, process: Collection[str] | None) -> list[Weight]:
        return [each for each in self._acting_on(process) if isinstance(each, Weight)]

    def generator_weights(self, process: Collection[str] | None) -> list[GeneratorWeights]:
        return [each for each in self._acting_on(process) if isinstance(each, GeneratorWeights)]

    def shifts(self, process: Collection[str] | None) -> list[Shift]:
        return [each for each in self._acting_on(process) if isinstance(each, Shift)]

    def _acting_on(self, process: Collection[str] | None) -> Iterator[Nuisance]:
        """`process` holds the names that a dataset's process goes by, and is None for data."""
        for each in self.nuisances if process is not None else ():
            if each.processes is None or not set(each.processes).isdisjoint(process or ()):
                yield each

    def require_processes(self, simulated: Collection[str], backgrounds: Collection[str]) -> None:
        named: list[tuple[Item, Sequence[str], Collection[str], str]] = [
            *((n, n.processes or (), simulated, "simulated process") for n in self.nuisances),
            *((r, r.normalises, backgrounds, "background") for r in self.regions),
        ]
        # A preset's nuisance has nothing to act on in a fileset that lacks its process.
        for item, names, known, kind in (each for each in named if not each[0].is_built_in):
            for name in set(names) - set(known):
                raise item.fault(
                    f"no {kind} is named {name!r}; there are {', '.join(sorted(known))}"
                )

    def loosest(self, cuts: Cuts) -> Cuts:
        """Return the thresholds that every event of the fit passes, in whichever region."""
        state = self.final_state
        return guaranteed(with_acceptance(cuts, state.acceptance), self.always_applied, state.picks)

    @property
    def always_applied(self) -> list[Cut]:
        """The cuts that no region inverts."""
        inverted = {name for region in self.regions for name in region.inverts}
        return [cut for cut in self.cuts if cut.name not in inverted]

    def _preset_nuisances(self, settings: SelectionSettings) -> list[Item]:
        sizes, acceptance = settings.variations, self.final_state.acceptance
        assumed = uncertainties(sizes if "jets" in acceptance else sizes.without_jets)
        assumed += self.built_in.nuisances(sizes)
        if (campaign := settings.campaign) is None:
            return assumed
        kept = [item for item in assumed if item.name not in corrections.replaced(campaign)]
        unused_pt = self.loosest(settings.cuts).second_lepton_pt
        return [*kept, *corrections.nuisances(campaign, acceptance, unused_pt)]

    def _axis_for(self, cut: Cut) -> Axis:
        for histogram in (*self.histograms, *self.late_histograms):
            if histogram.name == cut.name:
                return histogram.axis
        bounds = [bound for bound in cut.range if math.isfinite(bound)]
        if cut.above is None and cut.below is None:
            return Axis.even(2, 0, 2, f"{cut.name}: fails (0) or passes (1)")
        # The bounds fall on edges, a third of the way in.
        first = bounds[0] if bounds else 0.0
        third = bounds[1] - first if len(bounds) == 2 else abs(first) or 5.0
        return Axis.even(30, first - third, first + 2 * third, cut.name)

    def _require_known_names(self) -> None:
        self.final_state.require_known_names()
        cuts, picks = [cut.name for cut in self.cuts], self.final_state.picks
        for item in (*picks, *self.cuts):
            if item.name in (_ALL, *self.built_in.plot_names.values()):
                raise item.fault("that name is taken; choose another")
        for region in self.regions:
            if region.name in self.built_in.split_names:
                raise region.fault("the fit has a category of that name already")
            for name in set(region.inverts) - set(cuts):
                if any(pick.name == name for pick in picks):
                    raise region.fault(f"{name!r} is a Pick, and only a Cut can be inverted")
                raise region.fault(f"there is no cut {name!r}; the cuts are {', '.join(cuts)}")
        for histogram in self.histograms:
            if histogram.name in _OWN_HISTOGRAMS:
                raise histogram.fault("that name is taken; choose another")
            if histogram.region not in (None, *(region.name for region in self.regions)):
                raise histogram.fault(f"there is no region {histogram.region!r}")


def _plots(histograms: Sequence[Histogram]) -> dict[str, Plot]:
    return {h.name: Plot(h.axis.label, h.axis.edges, region=h.region) for h in histograms}


def _by_name(kind: type[Kind], *lists: Sequence[Item]) -> dict[str, Kind]:
    """A later item takes the place of an earlier one of its name."""
    return {item.name: item for items in lists for item in items if isinstance(item, kind)}


def _of_kind(kind: type[Kind], *lists: Sequence[Item]) -> tuple[Kind, ...]:
    return tuple(_by_name(kind, *lists).values())


def _require_distinct(added: Sequence[Item]) -> None:
    if len(added) > MAX_ITEMS:
        raise DefinitionError(f"The definition has {len(added)} items, of at most {MAX_ITEMS}.")
    seen: dict[tuple[type, str], Item] = {}
    for item in added:
        kind = Nuisance if isinstance(item, Nuisance) else type(item)
        # Some file systems do not tell Figure.png from figure.png.
        if (earlier := seen.get((kind, item.name.lower()))) is not None:
            raise item.fault(f"the list has that name already, on line {earlier.origin[1]}")
        seen[kind, item.name.lower()] = item


def _picks(preset: Sequence[Item], added: Sequence[Item]) -> dict[str, Pick]:
    """Return the picks. One that replaces the preset's must give what the preset's cuts read."""
    picks = _by_name(Pick, preset, added)
    for old in _of_kind(Pick, preset):
        if (new := picks[old.name]) is old:
            continue
        given = new.of, new.names, new.sum or old.sum, new.marks or old.marks
        if given != (old.of, old.names, old.sum, old.marks):
            raise new.fault(
                f"it replaces the preset's, so it must pick {' and '.join(old.names)} of the "
                f"{old.of}, with no other sum or marks. For another final state, use --preset blank"
            )
        picks[old.name] = new.changed(sum=old.sum, marks=old.marks)
    return picks


def _cuts(
    settings: SelectionSettings,
    preset: Sequence[Item],
    added: Sequence[Item],
    features: Mapping[str, Feature],
) -> dict[str, Cut]:
    """Return the cuts of the preset, the campaigns, the config and the user."""
    of_campaigns = campaign_rows.cuts(settings.campaign_rows, settings.campaign)
    cuts = _by_name(Cut, preset, of_campaigns, added)
    known = sorted((cuts.keys() | features.keys()) - _by_name(Pick, preset).keys())
    for name, bounds in settings.bounds.items():
        if name not in known:
            guess = f"; did you mean {nearest(name, known)}?" if known else ""
            raise BoundsError(f"unknown variable cuts.{name}{guess}")
        if name not in cuts:
            cuts[name] = Cut(name, features[name].variable)
            object.__setattr__(cuts[name], "origin", features[name].origin)
        cuts[name] = _bounded(cuts[name], bounds)
    return cuts


def _bounded(cut: Cut, bounds: Bounds) -> Cut:
    given = {side: bound for side, bound in vars(bounds).items() if bound is not None}
    try:
        return cut.changed(**given)
    except DefinitionError as error:
        raise BoundsError(f"cuts.{cut.name}: {str(error).rpartition(': ')[2]}") from error


def _row_names(items: Sequence[Item]) -> list[str]:
    return list(dict.fromkeys(item.name for item in items if isinstance(item, Pick | Cut)))


def _rows(
    preset: Sequence[Item],
    added: Sequence[Item],
    picks: Collection[str],
    cuts: Collection[str],
    of_campaigns: Sequence[str],
) -> list[str]:
    """Return the rows in the list's order.

    Those of campaigns follow the last pick. A config's new cuts follow that and the preset's cuts.
    """
    of_campaigns = [row for row in of_campaigns if row not in picks]
    rows = [row for row in _row_names([*preset, *added]) if row not in of_campaigns]
    after_picks = max((rows.index(name) + 1 for name in picks), default=0)
    after_preset = max(after_picks, len(_row_names(preset)))
    rows[after_preset:after_preset] = [n for n in cuts if n not in (*rows, *of_campaigns)]
    rows[after_picks:after_picks] = of_campaigns
    return rows
