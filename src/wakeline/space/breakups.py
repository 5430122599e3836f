"""Finds the catalogued object, and the moment, that a burst of unknown orbits leads back to."""

import math
from typing import NamedTuple

import numpy as np

from wakeline.core.columns import SECOND_US, Array
from wakeline.jit import kernel
from wakeline.space.elements import Elements
from wakeline.space.kepler import Kepler, from_kepler, secular_rates, six, to_mean, wrapped
from wakeline.space.lead_back import LOG_ODDS, PIECE, SPEED_KM_S, STEP_S, judge, scan
from wakeline.space.linking import ORBIT, could_be_one, fuse, near_plane, planes_of, survey

PIECE_LOG_ODDS = math.log(20)
"""A candidate counts as a piece from these odds on."""

_SCANNED_PIECES = 16
_FITTED_PIECES = 64
_FINALISTS = 8
_FINALIST_SHARE = 0.6  # of the best coarse sum
_SLACKS = ((STEP_S / 2, 60.0), (30.0, 30.0), (10.0, 10.0), (3.0, 3.0), (0.0, 2.0), (0.0, 2.0))
_TRIALS = np.array([(0.0, 0.0), (1.0, 0.0), (0.0, 1.0)])
_LOOSE = np.diag([1 / 600.0**2, 1 / 300.0**2])  # keeps a step finite where the pieces say nothing
# How far real objects are from their elements along the orbit: shares, and sigmas in km.
_AHEAD_SHARES = np.array([0.35, 0.3, 0.22, 0.1, 0.03])
_AHEAD_KM = np.array([1.0, 4.0, 15.0, 50.0, 200.0])
_UNKNOWN_PER_KM = 1e-5  # the chance of an uncatalogued parent in the very same orbit


class Known:
    """A catalogue, laid out for searching."""

    def __init__(self, catalog: Elements) -> None:
        self.catalog = catalog = catalog.newest()
        self.epochs_us = np.array(catalog.epoch_us)
        self.elements = from_kepler(np.column_stack([getattr(catalog, f) for f in Kepler._fields]))
        self._planes = planes_of(self.elements, self.epochs_us)

    def near(self, plane: Array, time_us: int) -> Array:
        return near_plane(self._planes, len(self.elements), plane, time_us)

    def parents(self, rows: Array, now_us: int, earliest_s: float) -> Array:
        """Mean elements now, and the decay that takes them back to SGP4's place at `earliest_s`."""
        times_us = [now_us, now_us + round(earliest_s * SECOND_US)]
        parents = np.empty((len(rows), 7))
        _fill_parents(self.catalog.propagate_each(rows[:, None], times_us), earliest_s, parents)
        return parents


class Origin(NamedTuple):
    """A breakup that would explain some pieces."""

    suspects: list[int]
    """Rows of the catalogue, the likeliest first."""
    shares: list[float]
    """The probability of each. What is left belongs to an uncatalogued parent."""
    time_s: float
    sigma_time_s: float
    log_odds: Array
    """For each piece."""
    speeds_km_s: Array


class _Trial(NamedTuple):
    evidence: float
    """The log odds of all pieces, summed over the times and places that the parent may have had."""
    ahead_per_km: float
    """How likely the parent's elements are to be off by as much as the pieces need."""
    time_s: float
    sigma_time_s: float
    ahead_km: float


def find_origin(
    known: Known,
    near: Array,
    pieces: Array,
    now_us: int,
    earliest_s: float,
    least_pieces: int,
    least_log_odds: float,
) -> Origin | None:
    """The best origin, among rows `near`, of the first of some PIECEs and as many others as fit."""
    axis_km, k, h = pieces["elements"][0, :3]
    theirs_km, their_e = known.elements[near, 0], np.hypot(*known.elements[near, 1:3].T)
    margin_km = 30 + 12 * pieces["root"][0, 0, 0]
    rows = near[
        np.abs(theirs_km - axis_km) < theirs_km * their_e + axis_km * math.hypot(k, h) + margin_km
    ]
    parents = known.parents(rows, now_us, earliest_s)
    sound = ~np.isnan(parents).any(axis=1)
    rows, parents = rows[sound], parents[sound]
    found, scanned = np.empty((len(rows), 2)), pieces[:_SCANNED_PIECES]
    work = np.empty((len(scanned), 4)), np.empty((3, 3)), np.empty(5)
    scan(scanned, parents, earliest_s, min(max(least_pieces, 1), 4), *work, found)
    best = found[:, 0].max(initial=0)
    if not best > max(least_log_odds / 3, 0):
        return None
    order = np.lexsort((known.catalog.norad_id[rows], -found[:, 0]))[:_FINALISTS]
    order = order[found[order, 0] >= _FINALIST_SHARE * best]
    trials = [_refine(pieces[:_FITTED_PIECES], parents[at], found[at, 1]) for at in order]
    evidence = np.array([trial.evidence for trial in trials])
    likely = np.exp(evidence - evidence.max())
    weights = likely * [trial.ahead_per_km for trial in trials]
    shares = weights / (weights.sum() + _UNKNOWN_PER_KM)
    ranks = np.argsort(-shares, kind="stable")
    trial = trials[ranks[0]]
    at = np.array([[trial.time_s, trial.ahead_km]])
    verdicts = _verdicts(pieces, parents[order[ranks[0]]], at, (trial.sigma_time_s, _SLACKS[-1][1]))
    return Origin(
        rows[order[ranks]].tolist(), shares[ranks].tolist(), trial.time_s, trial.sigma_time_s,
        verdicts[0, :, LOG_ODDS], verdicts[0, :, SPEED_KM_S],
    )  # fmt: skip


def load_kernels(known: Known) -> None:
    """Run each kernel once, so that the first breakup does not wait for them."""
    orbit, first = np.zeros(1, ORBIT), np.zeros(1, np.int64)
    orbit[0] = known.epochs_us[0], known.elements[0], 1e-8 * np.eye(6)
    now_us = int(known.epochs_us[0])
    survey(orbit, known.elements, known.epochs_us, first, orbit)
    could_be_one(fuse(orbit, orbit))
    pieces = as_pieces(orbit, orbit["epoch_us"], np.ones(1), now_us)
    find_origin(known, known.near(np.zeros(4), now_us)[:0], pieces, now_us, -STEP_S, 1, 0.0)
    _verdicts(pieces, known.parents(first, now_us, -STEP_S)[0], _TRIALS, _SLACKS[0])


def as_pieces(orbits: Array, first_seen_us: Array, crowds: Array, now_us: int) -> Array:
    """PIECEs from ORBITs."""
    pieces = np.empty(len(orbits), PIECE)
    pieces["epoch_s"] = (orbits["epoch_us"] - now_us) / SECOND_US
    pieces["first_seen_s"] = (first_seen_us - now_us) / SECOND_US
    pieces["elements"], pieces["crowd"] = orbits["elements"], crowds
    pieces["root"] = np.linalg.cholesky(orbits["covariance"])
    variances = np.diagonal(orbits["covariance"], axis1=1, axis2=2)
    pieces["sigma_shape"] = np.sqrt(variances[:, 1] + variances[:, 2])
    stretch = (1 + np.square(orbits["elements"][:, 3:5]).sum(axis=1)) / 2
    pieces["sigma_tilt_rad"] = np.sqrt(variances[:, 3] + variances[:, 4]) / stretch
    return pieces


def _verdicts(pieces: Array, parent: Array, trials: Array, slack: tuple[float, float]) -> Array:
    verdicts = np.empty((len(trials), len(pieces), 5))
    judge(pieces, parent, trials, slack, np.empty((3, 3)), verdicts)
    return verdicts


def _refine(pieces: Array, parent: Array, time_s: float) -> _Trial:
    """Least squares in the time and the parent's error along its orbit, which all pieces share."""
    guess = np.array([time_s, 0.0])
    latest_s = float(pieces["first_seen_s"][0]) - 2
    for slack in _SLACKS:
        guess[0] = min(guess[0], latest_s)
        verdicts = _verdicts(pieces, parent, guess + _TRIALS, slack)
        belongs = np.sqrt(1 / (1 + np.exp(-verdicts[:, :, LOG_ODDS].min(axis=0))))[:, None]
        misses = (verdicts[:, :, :3] * belongs).reshape(3, -1)
        slopes = misses[1:] - misses[0]
        spread = np.linalg.inv(slopes @ slopes.T + _LOOSE)
        guess -= spread @ (slopes @ misses[0] + _LOOSE[1] * guess[1])
    guess[0] = min(guess[0], latest_s)
    log_odds = _verdicts(pieces, parent, guess[None], _SLACKS[-1])[0, :, LOG_ODDS]
    evidence = np.logaddexp(log_odds, 0).sum() + math.log(np.linalg.det(spread)) / 2
    variances = _AHEAD_KM**2 + spread[1, 1]
    ahead = (
        _AHEAD_SHARES * np.exp(-(guess[1] ** 2) / (2 * variances)) / np.sqrt(math.tau * variances)
    )
    return _Trial(evidence, ahead.sum(), guess[0], math.sqrt(spread[0, 0]), guess[1])


@kernel
def _fill_parents(states: Array, earliest_s: float, parents: Array) -> None:
    for row in range(len(parents)):
        now, then = to_mean(six(states[row, 0])), to_mean(six(states[row, 1]))
        rate = secular_rates(now)[2]
        gained = wrapped(then[5] - now[5] - rate * earliest_s)
        for column in range(6):
            parents[row, column] = now[column]
        parents[row, 6] = gained * now[0] / (0.75 * rate * earliest_s**2)
