"""Writes a signal, a background, and recorded data in two streams."""

from tests.event_files import write_delphes, write_nanoaod


def write_datasets(folder, events, xsec):
    files = {name: [write_delphes(folder / f"{name}.root", events[name])] for name in xsec}
    recorded = {"data": True, "process": "run"}
    return {
        "hh": (files["hh"], {"xsec_fb": xsec["hh"], "signal": True}),
        "tt": (files["tt"], {"xsec_fb": xsec["tt"]}),
        # Two streams, which share events.
        "a": ([write_nanoaod(folder / "a.root", events["run"][:500])], recorded),
        "b": ([write_nanoaod(folder / "b.root", events["run"])], recorded),
    }
