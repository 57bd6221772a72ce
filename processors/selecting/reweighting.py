"""Works out weights for all events of a chunk, before any object is chosen or any cut applied."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy

import awkward as ak
import numpy as np

from ...common.errors import DefinitionError
from ..definition.items import Hypothesis
from ..definition.tools import FILE
from ..readers.branches import Branches, FileOfEvents
from ..readers.not_numbers import Losses
from .evaluating import finite_values_of
from .kernels import Indices
from .kinematics import Array


def without_objects(file: FileOfEvents, entries: Indices) -> ak.Array:
    """Return events that hold nothing but what `branch` reads."""
    return ak.Array({"entry": entries}, attrs={FILE: file})


def apart(branches: Branches) -> Branches:
    """Return the same branches, in which NaN makes no event fail the selection."""
    own = copy(branches)
    own.losses = Losses()
    return own


def factors_of(hypothesis: Hypothesis, events: ak.Array) -> Array:
    """Return its weight for each of these events, which have no objects."""
    if not callable(hypothesis.weight):
        return np.full(len(events), float(hypothesis.weight))
    try:
        return finite_values_of(hypothesis, hypothesis.weight, events)
    except DefinitionError as error:
        if isinstance(error.__cause__, AttributeError | ak.errors.FieldNotFoundError):
            hint = "Its weight comes before all objects, so it can use only branch(events, …)"
            raise DefinitionError(f"{error}\n  {hint}") from error.__cause__
        raise


def hypothesis_factors(
    hypotheses: Sequence[Hypothesis], branches: Branches, weight: Array
) -> Array:
    """Return one row for each event, with a column for each hypothesis.

    An event in which the file holds NaN has no weight in the hypotheses that read it.
    """
    entries, own = np.flatnonzero(weight), apart(branches)
    events = without_objects(FileOfEvents(own, []), entries)
    factors = np.zeros((len(weight), len(hypotheses)))
    for column, each in enumerate(hypotheses):
        factors[entries, column] = factors_of(each, events)
    for lost in own.losses.touched.values():
        branches.losses.add("the weight of a Hypothesis", np.array(sorted(lost)))
    return factors
