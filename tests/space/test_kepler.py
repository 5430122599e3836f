import numpy as np
import pytest
from sgp4.ext import rv2coe

from tests.space.arcs import MU_KM3_S2, START_US, some_elements
from wakeline.space.frames import DAY_US
from wakeline.space.kepler import (
    advanced,
    equinoctial,
    from_kepler,
    mean_elements,
    osculating_elements,
    to_state,
)

EXACT = np.zeros((6, 6))


def as_columns(sets):
    return np.column_stack(
        [getattr(sets, name) for name in mean_elements(np.ones(6), EXACT)[0]._fields]
    )


@pytest.fixture(
    scope="module", params=[((6900, 8000), (1e-4, 0.03)), ((11000, 12000), (0.2, 0.38))]
)
def sets(request):
    return some_elements(np.random.default_rng(0), 50, *request.param)


def test_osculating_elements_agree_with_the_sgp4_library(sets):
    for state in sets.propagate([START_US])[:, 0]:
        _, a, e, i, node, perigee, _, anomaly, *_ = rv2coe(state[:3], state[3:], MU_KM3_S2)
        expected = (a, e, *np.degrees([i, node, perigee, anomaly]))
        assert osculating_elements(state, EXACT)[0] == pytest.approx(expected, abs=1e-6)
        assert to_state(tuple(equinoctial(state, EXACT, mean=False)[0])) == pytest.approx(state)


def test_mean_elements_are_those_that_sgp4_was_given(sets):
    for state, given in zip(sets.propagate([START_US])[:, 0], as_columns(sets), strict=True):
        assert mean_elements(state, EXACT)[0] == pytest.approx(given, abs=1e-4)


def test_mean_elements_drift_as_in_sgp4(sets):
    later = sets.propagate([START_US + 2 * DAY_US])[:, 0]
    for state, given in zip(later, from_kepler(as_columns(sets)), strict=True):
        miss = advanced(tuple(given), 2 * 86400.0, 0.0) - equinoctial(state, EXACT)[0]
        miss[5] = np.sin(miss[5] / 2)
        assert np.all(np.abs(miss) < [1e-4, *[1e-6] * 5])


@pytest.mark.parametrize("convert", [osculating_elements, mean_elements])
def test_sigmas_match_the_scatter_of_sampled_states(convert):
    random = np.random.default_rng(1)
    state = some_elements(random, 1, (7500, 7600), (0.05, 0.06)).propagate([START_US])[0, 0]
    root = random.normal(size=(6, 6)) * np.repeat([0.1, 0.001], 3)[:, None]
    samples = [convert(state + root @ random.normal(size=6), EXACT)[0] for _ in range(2000)]
    assert convert(state, root @ root.T)[1] == pytest.approx(np.std(samples, axis=0), rel=0.06)


def test_an_escape_has_no_elements():
    for convert in (osculating_elements, mean_elements):
        assert np.isnan(convert(np.array([7000.0, 0, 0, 0, 8, 8]), np.eye(6))).all()
