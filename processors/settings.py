"""All that a selection is told: thresholds, variations, and where a file has its objects."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field
from pydantic.dataclasses import dataclass

from ..common.ranges import CLOSED, Fraction, Threshold
from .cms.objects import CLEANING_DR, NanoAODObjects
from .states.bbll.defaults import Cuts, TrackUse

if TYPE_CHECKING:
    from ..common.shipping import Shipped
    from .cms.campaigns import Campaign
    from .definition.generator_weights import Members
    from .definition.items import Hypothesis, Item

#: The final states that a list can start from. Each but the last has a folder under `states`.
State = Literal["bbll", "bbyy", "blank"]


@dataclass(frozen=True, config=CLOSED)
class Variations:
    """The uncertainties that vary events. The detector's are assumptions, and zero removes one."""

    #: The relative uncertainty of each jet's energy.
    jet_energy_scale: Fraction = 0.02
    #: The relative uncertainty of the chance to tag a b jet.
    b_tag: Fraction = 0.02
    #: That chance in the samples. It sets the weight of the b jets that are left untagged.
    b_tag_efficiency: Fraction = 0.75
    #: At +1σ, each jet's mass is smeared by this much more.
    jet_mass_resolution: Fraction = 0.0
    #: The same for its whole momentum.
    jet_energy_resolution: Fraction = 0.0
    #: The same for each axis of the MET, in GeV.
    met_resolution_gev: Annotated[float, Field(ge=0, lt=1000)] = 0.0
    #: The relative uncertainty of the chance to tag a jet without a b quark.
    mistag: Fraction = 0.0
    #: Whether the [shower's four variations](generator_weights.md#in-a-config) are nuisances.
    shower: bool = False
    #: Whether the [interference of tW with tt̄](interference.md) is a nuisance.
    tw_interference: bool = False

    def __post_init__(self) -> None:
        if self.b_tag_efficiency * (1 + self.b_tag) >= 1:
            raise ValueError("b_tag_efficiency × (1 + b_tag) must be below 1")

    @property
    def without_jets(self) -> Variations:
        """Those that act on a final state that has no jets."""
        return Variations(0.0, 0.0, met_resolution_gev=self.met_resolution_gev, shower=self.shower)

    @property
    def weights_only(self) -> Variations:
        """The same sizes, without those that move objects."""
        return Variations(0.0, self.b_tag, self.b_tag_efficiency, mistag=self.mistag)


@dataclasses.dataclass(frozen=True)
class Bounds:
    """An entry of a config's [cuts]. A side that is left out stays as it was."""

    __pydantic_config__: ClassVar = {"extra": "forbid"}

    above: float | None = None
    below: float | None = None

    def __post_init__(self) -> None:
        if self.above is None and self.below is None:
            raise ValueError("it needs above or below")


@dataclass(frozen=True, config=CLOSED)
class DelphesObjects:
    """The names of the collections. One that is None is the preset's."""

    #: The usual names: those of Delphes' "standard" cards, or of its "cms-phase2" ones.
    preset: Literal["standard", "cms-phase2"] = "standard"
    #: The collection of the jets.
    jets: str | None = None
    #: The collection of the electrons.
    electrons: str | None = None
    #: The collection of the muons.
    muons: str | None = None
    #: The collection of the photons, or "" for none.
    photons: str | None = None
    #: The collection of the missing momentum.
    met: str | None = None
    #: Jets and photons closer than this to an accepted lepton are dropped.
    cleaning_dr: Threshold | None = None

    def __post_init__(self) -> None:
        for name in ("jets", "electrons", "muons", "met"):
            if getattr(self, name) == "":
                raise ValueError(f"{name} must name a collection")

    @property
    def radius(self) -> float | None:
        """None to clean only the datasets whose card has not."""
        is_needed = self.cleaning_dr is None and self.preset == "cms-phase2"
        return CLEANING_DR if is_needed else self.cleaning_dr


@dataclasses.dataclass(frozen=True)
class SelectionSettings:
    cuts: Cuts = field(default_factory=Cuts)
    variations: Variations = field(default_factory=Variations)
    nanoaod: NanoAODObjects = field(default_factory=NanoAODObjects)
    #: The names of the columns of `Graphs.features`.
    features: tuple[str, ...] = ()
    #: By the name of a cut or of a variable.
    bounds: Mapping[str, Bounds] = field(default_factory=dict)
    #: The user's own items.
    added: Shipped[Sequence[Item]] | None = None
    delphes: DelphesObjects = field(default_factory=DelphesObjects)
    #: Of the cutflow, for all campaigns of the run.
    campaign_rows: tuple[str, ...] = ()
    #: Of the dataset at hand. It takes the place of `nanoaod`.
    campaign: Campaign | None = None
    #: Of that dataset too: the one signal point to take of files that hold several.
    gen_model: str | None = None
    #: Whether only the sign of each `genWeight` counts.
    weight_signs: bool = False
    #: The names of the `Weight` items that change this signal's model, and so its cross section.
    signal_weights: tuple[str, ...] = ()
    #: How this dataset's files give each `ScaleWeights`, `PdfWeights` and `ShowerWeights`.
    members: tuple[Members, ...] = ()
    #: The other signals that this dataset's events are reweighted to.
    hypotheses: Shipped[Sequence[Hypothesis]] | None = None
    #: Those of the user's items that read `events.score`, each as `str` gives it.
    read_score: tuple[str, ...] = ()
    #: The final state whose items come before the user's.
    state: State = "bbll"
    #: What that final state makes of the tracks.
    tracks: TrackUse = "none"
