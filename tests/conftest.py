import pytest
from hypothesis import settings

from hh_analysis.simulation.errors import SimulationError
from hh_analysis.simulation.generators import Generators

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("generators"):
        try:
            Generators().versions()
        except SimulationError:
            pytest.skip("needs `make generators`")
