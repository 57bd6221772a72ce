"""For `--preset hl-lhc`: tt̄, tW and Drell–Yan with b quarks each get a control region."""

from hh_analysis import Region, variables


def beyond_top_decays(events):
    """A b quark and a lepton from one top quark weigh at most 153 GeV."""
    return variables.minimax_m_bl(events) > 170


def on_z_peak(events):
    return variables.same_flavour(events) & (abs(events.ll.mass - 91) < 10)


definition = [
    Region("top", lambda e: ~beyond_top_decays(e), inverts=["m_bb"], normalises=["tt"]),
    Region("single_top", beyond_top_decays, inverts=["m_bb"], normalises=["tw"]),
    Region("z_peak", on_z_peak, inverts=["m_ll"], normalises=["llbj"]),
]
