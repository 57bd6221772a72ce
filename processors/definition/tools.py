"""What a user's functions can call, beside awkward and vector."""

from __future__ import annotations

import awkward as ak
import numpy as np

from ...common.errors import DefinitionError
from ...common.hashing import hash_rows
from ...common.reading import recording
from ..readers.branches import one_for_each_event
from ..readers.objects import flattened

#: The key in an array's `attrs` under which it knows its file. "@" keeps it out of pickles.
FILE = "@file"


def branch(source: ak.Array, name: str) -> ak.Array:
    """Return any other branch of the file, for these events or for these objects.

    For events, give the branch's whole name. For objects, such as `events.b1` or `events.jets`,
    give what follows the name of their collection. Leptons read it of electrons and of muons.
    Delphes' values of a whole event, such as "Event.Weight" or "ScalarHT.HT", are one number each.

    >>> from hh_analysis import Cut, branch
    >>> few_vertices = Cut("vertices", lambda events: branch(events, "PV_npvs"), below=60)
    >>> not_tau = Cut("not_tau", lambda events: branch(events.b1, "TauTag") == 0)
    """
    if FILE not in getattr(source, "attrs", {}) or "entry" not in source.fields:
        raise DefinitionError("branch() takes events or their objects, and not sums of objects")
    file = source.attrs[FILE]
    with recording(None):  # the cache knows the input file already
        if "collection" not in source.fields:
            return one_for_each_event(name, file.branch(name)[source.entry])
        flat = [flattened(source[field]) for field in ("collection", "entry", "index")]
        return _shaped_like(file.of_objects(name, *flat), source)


def noise(objects: ak.Array) -> ak.Array:
    """A Gaussian random number of mean 0 and width 1 for each object, to smear it with.

    It follows from the object's momentum, so that every run and every worker draws the same.

    >>> from hh_analysis import Shift, noise
    >>> jer = Shift("jer", up=lambda e: {"jets": e.jets * np.exp(0.05 * noise(e.jets))})
    """
    bits = hash_rows(*(flattened(getattr(objects, n)) for n in ("pt", "eta", "phi")))
    radius, angle = ((half + 0.5) / 2**32 for half in (bits >> 32, bits & 0xFFFFFFFF))
    return _shaped_like(np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle), objects)


def _shaped_like(flat: np.ndarray, objects: ak.Array) -> ak.Array:
    """Return one value for each object that is there, in the objects' lists and around any None."""

    def filled(layout: ak.contents.Content, **_: object) -> ak.contents.Content | None:
        return ak.contents.NumpyArray(flat) if layout.is_numpy else None

    def without_gaps(layout: ak.contents.Content, **_: object) -> ak.contents.Content | None:
        return layout.to_IndexedOptionArray64() if layout.is_option else None

    shape = ak.to_packed(ak.transform(without_gaps, ak.to_packed(objects.pt)))
    return ak.transform(filled, shape)
