from hh_analysis.simulation.detectors import HL_LHC
from hh_analysis.simulation.importance import bundled_importance, load_importance
from hh_analysis.simulation.shard_job import Recipe

IMPORTANCE = load_importance(bundled_importance("hl-lhc"))


def recipe(detector=HL_LHC, pilot=False):
    return Recipe(detector, IMPORTANCE, pilot)
