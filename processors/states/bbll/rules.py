"""Events that break one rule of the candidates, which show why a user's cut can never hold."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import awkward as ak
import numpy as np

if TYPE_CHECKING:
    from ...selecting.scene import Scene


def broken(found: Scene, view: Callable[[Scene], ak.Array]) -> Iterator[tuple[str, ak.Array]]:
    """Yield each rule, with these invented candidates changed so that they break it."""

    def changed(collection: str, **columns: Any) -> ak.Array:
        own = found.objects[collection].with_columns(**columns)
        return view(replace(found, objects={**found.objects, collection: own}))

    events, jets, leptons = view(found), found.objects["jets"], found.objects["leptons"]
    same_sign = changed("leptons", charge=np.repeat(leptons["charge"][::2], 2))
    yield "the two leptons of every candidate have opposite charges", same_sign
    # The first jet, the second, or both.
    loses_tag = (jets["index"] < 2) & (jets["entry"] % 3 != jets["index"])
    untagged = changed("jets", tagged=jets["tagged"] & ~loses_tag)
    yield "every candidate has two b-tagged jets, b1 and b2", untagged
    more = ak.concatenate([events.leptons] * 2, axis=1)
    more = more[ak.local_index(more) < np.array([0, 1, 3, 4])[np.arange(len(more)) % 4]]
    yield "every candidate has exactly two leptons", ak.with_field(events, more, "leptons")
    fewer = events.jets[ak.local_index(events.jets) < np.arange(len(events)) % 2]
    yield "every candidate has at least two jets", ak.with_field(events, fewer, "jets")
    other = np.array([-13, -11, 0, 1, 2, 15])[leptons["entry"] % 6]
    yield "a lepton's flavour is 11 or 13", changed("leptons", flavour=other)
    for first, second in (("b1", "b2"), ("l1", "l2")):
        exchanged = ak.with_field(events, events[first], second)
        yield f"{first} is harder than {second}", ak.with_field(exchanged, events[second], first)
