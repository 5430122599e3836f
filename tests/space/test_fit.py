import csv
import json
from dataclasses import replace

import numpy as np
import pytest

from tests.space.arcs import BERLIN, START_US, integrate, measure, overhead
from wakeline.space.fit import fit_orbit
from wakeline.space.frames import teme_to_gcrf
from wakeline.space.sensor import Sensor


def arc(random, count, gap_s, **where):
    seconds = np.arange(count) * gap_s
    times_us = START_US + np.round(seconds * 1e6).astype(np.int64)
    middle = overhead(random, times_us[count // 2], **where)
    return times_us, integrate(integrate(middle, [seconds[count // 2], 0])[-1], seconds)


def normalised_error(fit, truth):
    error = fit.state - truth
    return error @ np.linalg.solve(fit.covariance, error)


def test_the_first_geos_3_pass_gives_the_published_state(real_data):
    folder = real_data / "space" / "radar" / "tracking"
    book = json.loads((folder / "vallado-answers.json").read_text())["geos3"]
    biases = {f"bias_{name}": value for name, value in book["bias_to_subtract"].items()}
    ut1_utc_s = book["earth_orientation"]["ut1_minus_utc_s"]
    sensor = Sensor("kaena", **book["sensor"], **biases, ut1_utc_s=ut1_utc_s)
    with (folder / "geos3-kaena-point.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["tracklet_id"] == "1"]
    times_us = np.array([row["epoch"][:-1] for row in rows], "datetime64[us]").astype(np.int64)
    columns = [[float(r[name]) for r in rows] for name in book["bias_to_subtract"]]

    fit = fit_orbit(sensor, times_us, *columns, np.full(len(rows), np.nan))

    assert fit.epoch_us == np.datetime64(book["epoch"][:-1], "us").astype(np.int64)
    error = fit.state.reshape(2, 3) @ teme_to_gcrf(fit.epoch_us).T
    error -= np.reshape(book["state_km_km_s"]["book_gtds"], (2, 3))
    print("GEOS 3", np.linalg.norm(error, axis=1), fit.rms, fit.used)
    assert np.all(np.linalg.norm(error, axis=1) < [0.5, 0.005])


@pytest.mark.parametrize(
    ("count", "gap_s", "has_rate", "outliers"),
    [
        (33, 0.03, True, 0),
        (300, 0.03, True, 0),
        (300, 0.03, False, 0),
        (300, 0.03, True, 75),
        (3, 400, False, 0),
        (10, 100, False, 0),
        (75, 12, False, 8),
    ],
)
def test_errors_are_as_large_as_the_covariance_says(count, gap_s, has_rate, outliers):
    random, errors = np.random.default_rng(count), []
    for _ in range(4):
        times_us, states = arc(random, count, gap_s)
        for _ in range(50):
            seen = measure(random, times_us, states)
            wrong = random.choice(count, outliers, replace=False)
            seen[random.integers(0, 3, outliers), wrong] += random.uniform(3, 40, outliers)
            seen[3] += 0 if has_rate else np.nan
            errors.append(normalised_error(fit_orbit(BERLIN, times_us, *seen), states[0]))
    # Chi-square with six degrees: the mean of 200 is 6 +- 0.25. Short arcs err on the safe side.
    assert (5 if count * gap_s > 2 else 4) < np.mean(errors) < 7


def test_a_tenth_of_a_second_gives_an_orbit_that_admits_its_error():
    random, errors = np.random.default_rng(1), []
    for _ in range(200):
        times_us, states = arc(random, 4, 0.03)
        fit = fit_orbit(BERLIN, times_us, *measure(random, times_us, states))
        errors.append(normalised_error(fit, states[0]))
    assert 2 < np.median(errors) < 7
    assert np.mean(np.array(errors) > 22.5) < 0.05


def test_a_transfer_orbit_is_fitted_through_its_perigee():
    random = np.random.default_rng(2)
    seconds = np.arange(10) * 100.0
    times_us = START_US + (seconds * 1e6).astype(np.int64)
    middle = overhead(random, times_us[5], height_km=(900, 1000)) * np.repeat([1, 1.3], 3)
    states = integrate(integrate(middle, [500, 0])[-1], seconds)
    fit = fit_orbit(BERLIN, times_us, *measure(random, times_us, states))
    assert fit.used == 10
    assert normalised_error(fit, states[0]) < 22.5


def test_known_biases_are_taken_off():
    random = np.random.default_rng(3)
    times_us, states = arc(random, 40, 10)
    seen = measure(random, times_us, states) + np.array([[0.4], [-0.3], [1.5], [0.02]])
    told = replace(
        BERLIN, bias_azimuth_deg=0.4, bias_elevation_deg=-0.3, bias_range_km=1.5,
        bias_range_rate_km_s=0.02,
    )  # fmt: skip
    assert normalised_error(fit_orbit(told, times_us, *seen), states[0]) < 22.5
    assert fit_orbit(BERLIN, times_us, *seen).rms > 3


def test_understated_noise_shows_in_the_rms_and_widens_the_covariance():
    random = np.random.default_rng(4)
    times_us, states = arc(random, 300, 0.03)
    noisy = Sensor("", BERLIN.latitude_deg, BERLIN.longitude_deg, 36.19, 0.2, 0.2, 0.08, 0.008)
    seen = measure(random, times_us, states, noisy)
    fit, honest = fit_orbit(BERLIN, times_us, *seen), fit_orbit(noisy, times_us, *seen)
    assert fit.rms == pytest.approx(4, rel=0.1)
    assert np.diag(fit.covariance) == pytest.approx(np.diag(honest.covariance), rel=0.2)


def test_order_gaps_and_a_wrong_time_do_no_harm():
    random = np.random.default_rng(5)
    times_us, states = arc(random, 100, 0.1)
    seen = measure(random, times_us, states)
    times_us[7], seen[0, 20], seen[2, 30], seen[3, 40] = 0, np.nan, -5, np.inf
    order = random.permutation(100)
    fit = fit_orbit(BERLIN, times_us[order], *seen[:, order])
    assert (fit.epoch_us, fit.used) == (START_US, 97)
    assert normalised_error(fit, states[0]) < 22.5


@pytest.mark.parametrize("times_us", [[], [START_US], [START_US] * 5])
def test_detections_of_one_instant_give_no_orbit(times_us):
    same = np.ones(len(times_us))
    assert fit_orbit(BERLIN, times_us, 10 * same, 80 * same, 600 * same, same) is None
