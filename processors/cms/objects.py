"""Which of NanoAOD's objects and events count. Each campaign has its own such settings."""

from __future__ import annotations

import math
from dataclasses import dataclass

#: With the name of a signal point, it is the flag of that point's events.
POINT = "GenModel_"
#: The radius of the usual jets.
CLEANING_DR = 0.4


@dataclass(frozen=True)
class NanoAODObjects:
    """Which NanoAOD objects count. An ID names a branch of its collection; "" switches it off."""

    #: The branch that identifies good electrons.
    electron_id: str = "cutBased"
    #: Its least value. 3 is medium.
    electron_id_min: float = 3.0
    #: The branch that identifies good muons.
    muon_id: str = "mediumId"
    #: Its least value.
    muon_id_min: float = 1.0
    #: The branch that measures the activity around a muon.
    muon_isolation: str = "pfRelIso04_all"
    #: Its upper bound.
    muon_isolation_max: float = 0.15
    #: The branch that identifies good photons.
    photon_id: str = "mvaID_WP90"
    #: Its least value.
    photon_id_min: float = 1.0
    #: The branch that identifies good jets.
    jet_id: str = "jetId"
    #: Its least value. 2 is tight.
    jet_id_min: float = 2.0
    #: The branch with each jet's b-tagging score.
    b_tagger: str = "btagDeepFlavB"
    #: The score above which a jet is tagged. The default is DeepJet's medium one for 2018.
    b_tag_min: float = 0.277
    #: Jets and photons closer than this to an accepted lepton are dropped.
    cleaning_dr: float = CLEANING_DR
    #: The collection of the missing momentum.
    met: str = "MET"

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, float) and math.isnan(value):
                raise ValueError(f"{name} must be a number")
