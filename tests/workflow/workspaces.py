"""Small pyhf workspaces for the command line."""

import json

import pyhf

from tests.stats.workspaces import modifier, workspace, write

SPREAD = modifier("spread", "normsys", {"hi": 1.1, "lo": 0.9})
BACKGROUND = workspace(
    {"sr": [{"name": "b", "data": [50.0, 0.5], "modifiers": [SPREAD]}]}, {"sr": [55, 1]}
)


def write_workspace(path, *, channel="sr", signal=5.0, observed=52.0):
    """One bin. Its second measurement fixes the background, and so gives a tighter limit."""
    spread = {"name": "spread", "type": "normsys", "data": {"hi": 1.2, "lo": 0.8}}
    free = {"name": "mu", "type": "normfactor", "data": None}
    samples = [
        {"name": "signal", "data": [signal], "modifiers": [free]},
        {"name": "background", "data": [50.0], "modifiers": [spread]},
    ]
    settings = {"loose": [], "tight": [{"name": "spread", "fixed": True}]}
    document = {
        "channels": [{"name": channel, "samples": samples}],
        "observations": [{"name": channel, "data": [observed]}],
        "measurements": [
            {"name": name, "config": {"poi": "mu", "parameters": parameters}}
            for name, parameters in settings.items()
        ],
        "version": "1.0.0",
    }
    path.write_text(json.dumps(document))
    return document


def adding(*events):
    sample = {"name": "s", "data": list(events), "modifiers": [modifier("mu", "normfactor")]}
    return [{"op": "add", "path": "/channels/0/samples/0", "value": sample}]


def write_patchset(folder, patches, background=BACKGROUND):
    """`patches` are by their value of one label."""
    metadata = {
        "references": {"hepdata": "ins1234567"},
        "description": "for a test",
        "digests": {"sha256": pyhf.utils.digest(background)},
        "labels": ["mass"],
    }
    entries = [
        {"metadata": {"name": f"m{m}", "values": [m]}, "patch": p} for m, p in patches.items()
    ]
    patchset = {"metadata": metadata, "patches": entries, "version": "1.0.0"}
    return write(folder / "w.json", background), write(folder / "p.json", patchset)
