"""Every threshold of the selection. Momenta and masses are in GeV; all inequalities are strict."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Literal

if TYPE_CHECKING:
    from ..common.shipping import Shipped
    from .cms.campaigns import Campaign
    from .definition.items import Item

#: The rows that every cutflow has. Those of campaigns come after `two_leptons`, and a user's last.
CUTS = ("all", "two_b_jets", "two_leptons", "met", "dr_ll", "dr_bb", "m_ll", "m_bb")
#: The radius of the usual jets.
CLEANING_DR = 0.4


def _require_numbers(settings: object) -> None:
    for name, value in vars(settings).items():
        for number in value if isinstance(value, tuple) else (value,):
            if isinstance(number, int | float) and not number >= 0:
                raise ValueError(f"{name} must be a number of at least 0, not {number}")


@dataclass(frozen=True)
class Cuts:
    """The defaults are those of arXiv:2005.11086, Sec. II."""

    jet_pt: float = 20.0
    jet_eta: float = 2.5
    lepton_pt: float = 10.0
    lepton_eta: float = 2.5
    photon_pt: float = 25.0
    photon_eta: float = 2.5
    #: Of Delphes' `Jet.BTag` mask.
    b_tag_bit: int = 0

    b_jet_pt: float = 30.0
    leading_lepton_pt: float = 25.0
    second_lepton_pt: float = 25.0
    #: Zero for no cut.
    met: float = 20.0
    dr_ll: float = 1.0
    dr_bb: float = 1.3
    m_ll: float = 65.0
    m_bb: tuple[float, float] = (95.0, 140.0)
    #: The b pair: the two leading jets, which must be b-tagged, or the two leading b-tagged jets.
    b_jets: Literal["leading", "tagged"] = "leading"

    def __post_init__(self) -> None:
        _require_numbers(self)
        if not self.m_bb[0] < self.m_bb[1]:
            raise ValueError(f"m_bb must be [low, high], not {list(self.m_bb)}")
        if self.b_jets not in ("leading", "tagged"):
            raise ValueError(f'b_jets must be "leading" or "tagged", not {self.b_jets}')
        if self.b_tag_bit > 31:
            raise ValueError(f"b_tag_bit must be at most 31, not {self.b_tag_bit}")


#: Lower masses and wider b pairs would bring far more tt̄ than signal.
LOOSER = Cuts(second_lepton_pt=15.0, m_bb=(95.0, 150.0))
#: Keeps about eight times the signal of the paper's cuts, and leaves the rest to the network.
MEDIUM = Cuts(
    b_jets="tagged",
    b_jet_pt=25.0,
    leading_lepton_pt=20.0,
    second_lepton_pt=10.0,
    met=0.0,
    dr_ll=1.5,
    dr_bb=2.0,
    m_ll=75.0,
    m_bb=(80.0, 150.0),
)


@dataclass(frozen=True)
class Variations:
    """Sizes of the detector uncertainties, which are assumptions. Zero removes one."""

    jet_energy_scale: float = 0.02
    b_tag: float = 0.02
    #: Of the samples' tagger, for true b jets. It sets the weight of those left untagged.
    b_tag_efficiency: float = 0.75
    #: At +1σ, each jet's mass is smeared by this much more.
    jet_mass_resolution: float = 0.0
    #: The same for its whole momentum.
    jet_energy_resolution: float = 0.0
    #: The same for each axis of the MET, in GeV.
    met_resolution_gev: float = 0.0
    #: Of the chance to tag a jet without a b quark.
    mistag: float = 0.0

    def __post_init__(self) -> None:
        _require_numbers(self)
        for name, size in vars(self).items():
            if size >= (most := 1000 if name.endswith("_gev") else 1):
                raise ValueError(f"{name} must be below {most}, not {size}")
        if self.b_tag_efficiency * (1 + self.b_tag) >= 1:
            raise ValueError("b_tag_efficiency × (1 + b_tag) must be below 1")

    @property
    def weights_only(self) -> Variations:
        """Without those that move objects."""
        return Variations(0.0, self.b_tag, self.b_tag_efficiency, mistag=self.mistag)


@dataclass(frozen=True)
class Bounds:
    """An entry of a config's [cuts]. A side that is left out stays as it was."""

    __pydantic_config__: ClassVar = {"extra": "forbid"}

    above: float | None = None
    below: float | None = None

    def __post_init__(self) -> None:
        if self.above is None and self.below is None:
            raise ValueError("it needs above or below")


@dataclass(frozen=True)
class NanoAODObjects:
    """Which NanoAOD objects count. An ID names a branch of its collection; "" switches it off."""

    electron_id: str = "cutBased"
    electron_id_min: float = 3.0  # medium
    muon_id: str = "mediumId"
    muon_id_min: float = 1.0
    muon_isolation: str = "pfRelIso04_all"
    muon_isolation_max: float = 0.15
    photon_id: str = "mvaID_WP90"
    photon_id_min: float = 1.0
    jet_id: str = "jetId"
    jet_id_min: float = 2.0  # tight
    b_tagger: str = "btagDeepFlavB"
    b_tag_min: float = 0.277  # DeepJet's medium working point for 2018
    #: Jets and photons closer than this to an accepted lepton are dropped.
    cleaning_dr: float = CLEANING_DR
    met: str = "MET"

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, float) and math.isnan(value):
                raise ValueError(f"{name} must be a number")


@dataclass(frozen=True)
class DelphesObjects:
    """The names of the collections. One that is None is the preset's."""

    preset: Literal["standard", "cms-phase2"] = "standard"
    jets: str | None = None
    electrons: str | None = None
    muons: str | None = None
    #: "" for none.
    photons: str | None = None
    met: str | None = None
    #: Jets and photons closer than this to an accepted lepton are dropped.
    cleaning_dr: float | None = None

    def __post_init__(self) -> None:
        _require_numbers(self)
        for name in ("jets", "electrons", "muons", "met"):
            if getattr(self, name) == "":
                raise ValueError(f"{name} must name a collection")

    @property
    def radius(self) -> float | None:
        """None to clean only the datasets whose card has not."""
        is_needed = self.cleaning_dr is None and self.preset == "cms-phase2"
        return CLEANING_DR if is_needed else self.cleaning_dr


@dataclass(frozen=True)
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
