"""NanoAOD files of each version for tests, from random events that model no physics."""

import json

import awkward as ak
import numpy as np
import uproot

from hh_analysis.processors.cms.campaigns import built_in
from tests.event_files import nanoaod_columns, random_events

FLAGS = sorted({n for own in built_in().values() for n in (*own["triggers"], *own["filters"])})


def columns_of(count, seed, version=9, run=1):
    """Flat, by branch. Every ID, tagger and MET has values of its own."""
    rng, events = np.random.default_rng(seed), random_events(count, seed)
    numbers = [(run + n % 2, 1 + n % 10, seed * 10**6 + n) for n in range(count)]
    columns = {}
    for name, column in nanoaod_columns(events, numbers).items():
        columns |= {f"{name}_{leaf}": column[leaf] for leaf in column.fields} or {name: column}

    def each(name, draw):
        counts = ak.num(columns[f"{name}_pt"])
        return ak.unflatten(draw(int(ak.sum(counts))), counts)

    def tagger():
        is_b = columns["Jet_hadronFlavour"] == 5
        return each("Jet", rng.random) ** ak.where(is_b, 0.6, 5)

    columns["Jet_btagDeepFlavB"] = tagger()
    columns["Jet_hadronFlavour"] = ak.where(columns["Jet_hadronFlavour"] == 5, 5, 0)
    columns["Jet_jetId"] = each("Jet", lambda n: rng.choice([0, 2, 6], n, p=[0.04, 0.16, 0.8]))
    for leaf in ("neHEF", "neEmEF", "muEF", "chEmEF"):
        columns[f"Jet_{leaf}"] = each("Jet", lambda n: 1.02 * rng.random(n) ** 3)
    columns["Jet_chHEF"] = each("Jet", lambda n: np.maximum(rng.uniform(-0.01, 0.4, n), 0))
    columns["Electron_deltaEtaSC"] = each("Electron", lambda n: rng.normal(0, 0.05, n))
    columns["Pileup_nTrueInt"] = rng.uniform(0, 80, count)
    columns["PuppiMET_pt"], columns["PuppiMET_phi"] = rng.gamma(2, 25, count), columns["MET_phi"]
    columns |= {n: rng.random(count) < (0.3 if n.startswith("HLT") else 0.98) for n in FLAGS}
    if version >= 12:
        columns |= {"Jet_btagPNetB": tagger(), "Rho_fixedGridRhoFastjetAll": rng.random(count)}
    if version >= 13:
        for leaf in ("chMultiplicity", "neMultiplicity"):
            sizes = np.array([0, 1, 2, 128], np.uint8)
            columns[f"Jet_{leaf}"] = each(
                "Jet", lambda n, s=sizes: rng.choice(s, n, p=[0.05, 0.1, 0.35, 0.5])
            )
    if version >= 15:
        del columns["Jet_jetId"]
        columns["Jet_btagUParTAK4B"] = tagger()
        columns |= {f"PFMET_{leaf}": columns.pop(f"MET_{leaf}") for leaf in ("pt", "phi")}
    return columns


def without(columns, *starts):
    return {name: column for name, column in columns.items() if not name.startswith(starts)}


def as_dicts(columns):
    return ak.Array(columns).to_list()


def write(path, columns, *, rntuple=False, runs=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = {name: ak.Array(column) for name, column in columns.items()}
    grouped = without(columns, "Jet_", "Electron_", "Muon_", "Photon_")
    for prefix in ("Jet_", "Electron_", "Muon_", "Photon_"):
        if leaves := {n[len(prefix) :]: c for n, c in columns.items() if n.startswith(prefix)}:
            grouped[prefix[:-1]] = ak.zip(leaves)
    with uproot.recreate(path) as file:
        if rntuple:
            file.mkrntuple("Events", grouped)
        else:
            file.mktree("Events", {n: c.type.content for n, c in grouped.items()}).extend(grouped)
        if runs:
            sums = {name: np.array([float(value)]) for name, value in runs.items()}
            file.mktree("Runs", dict.fromkeys(sums, "f8")).extend(sums)
    return path


def write_json(path, document):
    path.write_text(json.dumps(document))
    return path
