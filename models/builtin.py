"""The classifiers that a config can name."""

from __future__ import annotations

from .classifier import Classifier
from .mpnn.classifier import GraphNetwork
from .trees.classifier import BoostedTrees

CLASSIFIERS: dict[str, Classifier] = {each.name: each for each in (GraphNetwork(), BoostedTrees())}
