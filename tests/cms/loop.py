"""A NanoAOD analysis as a plain loop, written apart from the columnar one."""

from hh_analysis.processors.states.bbll.defaults import Cuts
from tests import event_loop

PAPER = Cuts()


def objects(event, name):
    leaves = {k.removeprefix(f"{name}_"): v for k, v in event.items() if k.startswith(f"{name}_")}
    found = [dict(zip(leaves, row, strict=True)) for row in zip(*leaves.values(), strict=True)]
    return [x | {"PT": x["pt"], "Eta": x["eta"], "Phi": x["phi"]} for x in found]


def stored_id(jet):
    return jet["jetId"] >= 2


def mended_id(jet):
    eta = abs(jet["eta"])
    if not jet["jetId"] & 2:
        return False
    return eta <= 2.7 or (jet["neHEF"] < 0.99 if eta <= 3 else jet["neEmEF"] < 0.4)


def run3_id(jet):
    eta, charged, neutral = abs(jet["eta"]), jet["chMultiplicity"], jet["neMultiplicity"]
    if eta > 3:
        return neutral >= 2 and jet["neEmEF"] < 0.4
    if eta > 2.7:
        return jet["neHEF"] < 0.99
    if eta > 2.6:
        return jet["neHEF"] < 0.9 and jet["neEmEF"] < 0.99
    fractions = jet["neHEF"] < 0.99 and jet["neEmEF"] < 0.9 and jet["chHEF"] > 0.01
    return fractions and charged > 0 and charged + neutral > 1


def run2_id(jet, year=2018):
    eta, charged, neutral = abs(jet["eta"]), jet["chMultiplicity"], jet["neMultiplicity"]
    if eta > 3:
        return neutral > 2 and jet["neEmEF"] < 0.9
    if eta > 2.7:
        return neutral > 0 if year == 2016 else jet["neHEF"] < 0.9999
    if eta > (2.4 if year == 2016 else 2.6):
        return jet["neHEF"] < (0.98 if year == 2016 else 0.9) and jet["neEmEF"] < 0.99
    fractions = jet["neHEF"] < 0.9 and jet["neEmEF"] < 0.9 and jet["chHEF"] > 0
    return fractions and charged > 0 and charged + neutral > 1


def as_delphes(
    event, tagger="btagDeepFlavB", above=0.2783, met="MET", jet_id=stored_id, cuts=PAPER, gap=True
):
    """With the identified objects, as `event_loop` takes them, beside the event's own branches."""
    electrons = [x for x in objects(event, "Electron") if x["cutBased"] >= 3]
    if gap:
        electrons = [x for x in electrons if not 1.444 < abs(x["eta"] + x["deltaEtaSC"]) < 1.566]
    muons = [x for x in objects(event, "Muon") if x["mediumId"] and x["pfRelIso04_all"] < 0.15]
    found = {
        name: [x | {"Charge": x["charge"]} for x in own]
        for name, own in (("Electron", electrons), ("Muon", muons))
    }
    leptons = event_loop.leptons_of(found, cuts)
    found["Jet"] = [
        jet | {"Mass": jet["mass"], "BTag": int(jet[tagger] > above)}
        for jet in objects(event, "Jet")
        if jet_id(jet) and all(event_loop.delta_r(jet, x) >= 0.4 for x in leptons)
    ]
    return event | found | {"MissingET": [{"MET": event[f"{met}_pt"], "Phi": event[f"{met}_phi"]}]}


def rows(events, triggers=(), filters=(), mask=None, cuts=PAPER):
    """By row: the events that are left."""
    depth = [(event, event_loop.cuts_passed(event, cuts)) for event in events]
    left = {"all": events, "two_b_jets": [e for e, d in depth if d >= 1]}
    depth = [(e, d) for e, d in depth if d >= 2]
    left["two_leptons"] = [e for e, _ in depth]
    conditions = {
        "certified": mask
        and (lambda e: any(a <= e["luminosityBlock"] <= b for a, b in mask.get(str(e["run"]), []))),
        "trigger": triggers and (lambda e: any(e[name] for name in triggers)),
        "filters": filters and (lambda e: all(e[name] for name in filters)),
    }
    for name, holds in conditions.items():
        if holds:
            depth = [(e, d) for e, d in depth if holds(e)]
            left[name] = [e for e, _ in depth]
    for needed, name in enumerate(("met", "dr_ll", "dr_bb", "m_ll", "m_bb"), start=3):
        left[name] = [e for e, d in depth if d >= needed]
    return left


def counts(left):
    return [(name, len(events)) for name, events in left.items()]


def counted(cutflow):
    return [(row.cut, row.events) for row in cutflow]
