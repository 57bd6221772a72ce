"""Another final state. Run it with --preset blank, and with --fileset for your own samples."""

from hh_analysis import Cut, Objects, Pick

definition = [
    Objects("jets", pt=25, eta=2.5),
    Objects("leptons", pt=10, eta=2.5),
    Pick("two_b_jets", ["b1", "b2"], of="jets", where=lambda jets: jets.tagged),
    Pick("one_lepton", ["l"], of="leptons", exactly=True),
    Cut("m_bb", lambda events: (events.b1 + events.b2).mass, above=90, below=140),
]
