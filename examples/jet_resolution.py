"""At +1σ each jet's momentum is smeared by a further 5%. The fit mirrors that for −1σ."""

import numpy as np

from hh_analysis import Shift, noise


def smeared(events):
    return {"jets": events.jets * np.exp(0.05 * noise(events.jets))}


definition = [Shift("jer", up=smeared)]
