"""Logistic regression on the built-in variables, in place of the graph network."""

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from hh_analysis import Classifier


class Logistic(Classifier):
    def fit(self, events):
        x, weight = np.arcsinh(events.features), events.balanced_weights().clip(min=0)
        fit = LogisticRegression(C=1000, solver="newton-cholesky").fit(x, events.is_signal, weight)
        return {"slope": fit.coef_[0], "offset": fit.intercept_}

    def score(self, fitted, events):
        return expit(np.arcsinh(events.features) @ fitted["slope"] + fitted["offset"])


definition = [Logistic()]
