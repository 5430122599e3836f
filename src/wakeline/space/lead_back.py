"""How well the orbits of pieces lead back to where a parent was at some time.

All of it is in mean elements: objects at one place with nearly one velocity share their periodic
terms. A miss is measured along the piece's own orbit, so hundreds of km of it stay linear.
"""

import math

import numpy as np

from wakeline.core.columns import Array
from wakeline.jit import inline, kernel
from wakeline.space.frames import MU_KM3_S2, State, Vector
from wakeline.space.kepler import (
    Equinoctial,
    advanced,
    mean_longitude,
    plane_axes,
    secular_rates,
    six,
    to_state,
    wrapped,
)
from wakeline.space.linking import decay_sigma_km_s, nudged
from wakeline.space.matrices import dot, factor, plus, scaled, whiten

PIECE = np.dtype(
    [
        ("epoch_s", "f8"),  # all times count from the moment of the search
        ("first_seen_s", "f8"),
        ("elements", "f8", (6,)),
        ("root", "f8", (6, 6)),  # the Cholesky factor of their covariance
        ("crowd", "f8"),
    ]
)
# Columns of what `judge` writes about a piece. The first three are its miss, in sigmas.
LOG_ODDS, SPEED_KM_S = 3, 4

STEP_S = 90.0
_COARSE_SLACK = (STEP_S / 2, 60.0)  # in time, and in km of the parent's place along its orbit
_PIECES_EXPECTED = 10.0
_KICKS_KM_S = (0.015, 0.045, 0.135)  # equally likely sigmas of a piece's velocity change, per axis
_PARENT_KM = 0.5  # the error of a parent's elements across its orbit
_LOST = -50.0


@inline
def _miss(piece: Equinoctial, place: Vector) -> tuple[Vector, Vector]:
    """How far a piece is above, beside and ahead of a place in km, and its velocity abreast."""
    axis_km, k, h, q, p, longitude = piece
    fx, fy, fz, gx, gy, gz = plane_axes(q, p)
    f, g = (fx, fy, fz), (gx, gy, gz)
    x, y = dot(place, f), dot(place, g)
    level_km = math.sqrt(x * x + y * y)
    cos, sin, latus_km = x / level_km, y / level_km, axis_km * (1 - k * k - h * h)
    speed = math.sqrt(MU_KM3_S2 / latus_km)
    miss = (
        latus_km / (1 + k * cos + h * sin) - level_km,
        dot(place, (fy * gz - fz * gy, fz * gx - fx * gz, fx * gy - fy * gx)),
        wrapped(longitude - mean_longitude(k, h, cos, sin)) * axis_km,
    )
    return miss, plus(scaled(-speed * (h + sin), f), speed * (k + cos), g)


@kernel
def _judge(
    piece: np.void, parent: State, time_s: float, slack: tuple[float, float], work: Array,
    verdict: Array,
) -> None:  # fmt: skip
    """The log odds that a piece left the parent then, rather than being one of the crowd."""
    start, seconds, root = six(piece["elements"]), time_s - piece["epoch_s"], piece["root"]
    place, moving = (parent[0], parent[1], parent[2]), (parent[3], parent[4], parent[5])
    verdict[0] = verdict[1] = verdict[2] = verdict[SPEED_KM_S] = 0.0
    verdict[LOG_ODDS] = _LOST
    if time_s > piece["first_seen_s"] + slack[0]:
        return
    for row in range(3):
        for column in range(3):
            work[row, column] = 0.0
    centre = velocity = 0.0, 0.0, 0.0
    unsure_km2_s2 = 0.0
    for cause in range(-1, 8):
        # The centre; six errors of the orbit; its unknown drag; the slack in time.
        elements = nudged(start, root, cause) if 0 <= cause < 6 else start
        shift_s = slack[0] if cause == 7 else 0.0
        then = advanced(elements, seconds + shift_s, decay_sigma_km_s(start) if cause == 6 else 0.0)
        fall = -0.5 * shift_s**2 * MU_KM3_S2 / dot(place, place) ** 1.5 if cause == 7 else 0.0
        there = plus(scaled(1 + fall, place), shift_s * (1 + fall / 3), moving)
        miss, abreast = _miss(then, there)
        if cause < 0:
            centre, velocity = miss, abreast
            reach_km = 10 + 12 * root[0, 0] + 8 * start[0] * (root[1, 1] + root[2, 2] + root[2, 1])
            kick = plus(velocity, -1.0, moving)
            if not abs(miss[0]) < abs(reach_km) + 4 * slack[0] * math.sqrt(dot(kick, kick)):
                return
            continue
        change = plus(miss, -1.0, centre)
        change = change[0], change[1], wrapped(change[2] / start[0]) * start[0]
        for row in range(3):
            for column in range(3):
                work[row, column] += change[row] * change[column]
        if cause < 6:
            drift = plus(abreast, -1.0, velocity)
            unsure_km2_s2 += dot(drift, drift) / 3
    kick = plus(velocity, -1.0, moving)
    kick_km2_s2 = dot(kick, kick)
    # The periodic terms are shared only as far as the velocities agree.
    across_km2 = _PARENT_KM**2 + kick_km2_s2 * (25 + (slack[1] / 7) ** 2)
    for row in range(3):
        work[row, row] += across_km2 if row < 2 else 9 * across_km2 + slack[1] ** 2
        verdict[row] = centre[row]
    if not factor(work):
        return
    squares = whiten(work, verdict)
    kicked = 1e-300
    for sigma in _KICKS_KM_S:
        variance = sigma * sigma + unsure_km2_s2
        kicked += math.exp(-kick_km2_s2 / (2 * variance)) / (variance * math.sqrt(variance)) / 3
    density = kicked / (math.tau**3 * work[0, 0] * work[1, 1] * work[2, 2])
    # Delaunay's variables keep volume, which gives that of a cell of equinoctial elements.
    cell = 2 * MU_KM3_S2**1.5 * math.sqrt(start[0]) / (1 + start[3] ** 2 + start[4] ** 2) ** 2
    log_odds = math.log(_PIECES_EXPECTED * density * cell / piece["crowd"]) - squares / 2
    verdict[LOG_ODDS] = log_odds if log_odds > _LOST else _LOST
    verdict[SPEED_KM_S] = math.sqrt(kick_km2_s2)


@kernel
def _parent_at(parent: Array, time_s: float, ahead_km: float) -> State:
    """A parent is its mean elements at time 0, and then the decay of its axis in km/s."""
    axis_km, k, h, q, p, longitude = advanced(six(parent), time_s, parent[6])
    return to_state((axis_km, k, h, q, p, longitude + ahead_km / axis_km))


@kernel
def judge(
    pieces: Array, parent: Array, trials: Array, slack: tuple[float, float], work: Array,
    verdicts: Array,
) -> None:  # fmt: skip
    """Fill verdicts[trial, piece]. A trial is a time, and how far the parent was ahead in km."""
    for trial in range(len(trials)):
        state = _parent_at(parent, trials[trial, 0], trials[trial, 1])
        for at in range(len(pieces)):
            _judge(pieces[at], state, trials[trial, 0], slack, work, verdicts[trial, at])


@inline
def _wait_s(piece: np.void, rate: float, parent: Array, parent_rate: float, time_s: float) -> float:
    """How much later a piece can first be level with the parent along the orbit, or 0."""
    elements, root, seconds = piece["elements"], piece["root"], time_s - piece["epoch_s"]
    theirs = parent[5] + parent_rate * time_s * (1 + 0.75 * parent[6] * time_s / parent[0])
    gap = abs(wrapped(elements[5] + rate * seconds - theirs))
    loop = math.sqrt((elements[1] - parent[1]) ** 2 + (elements[2] - parent[2]) ** 2)
    loop += 4 * (root[1, 1] + root[2, 2] + abs(root[1, 0]) + abs(root[2, 0]) + abs(root[2, 1]))
    drift = 6 * rate * (root[0, 0] + decay_sigma_km_s(six(elements)) * -seconds / 2) / parent[0]
    reach = 2.5 * loop + drift * abs(seconds) + 4 * _COARSE_SLACK[1] / parent[0]
    closing = abs(rate - parent_rate) + 1.5 * rate * abs(parent[6] * time_s) / parent[0] + 1e-9
    return max(gap - reach, 0.0) / closing  # type: ignore[no-any-return]


@kernel
def scan(
    pieces: Array, parents: Array, earliest_s: float, rates: Array, work: Array, verdict: Array,
    found: Array,
) -> None:  # fmt: skip
    """For each parent, the best sum of log odds at a time that suits the first piece, and when."""
    for at in range(len(pieces)):
        rates[at] = secular_rates(six(pieces[at]["elements"]))[2]
    for row in range(len(parents)):
        parent, time_s = parents[row], earliest_s
        parent_rate = secular_rates(six(parent))[2]
        found[row, 0] = found[row, 1] = 0.0
        while time_s < pieces[0]["first_seen_s"] + STEP_S / 2:
            wait_s = _wait_s(pieces[0], rates[0], parent, parent_rate, time_s)
            if wait_s == 0:
                state, total = _parent_at(parent, time_s, 0.0), 0.0
                for at in range(len(pieces)):
                    if at == 0 or _wait_s(pieces[at], rates[at], parent, parent_rate, time_s) == 0:
                        _judge(pieces[at], state, time_s, _COARSE_SLACK, work, verdict)
                        total += max(verdict[LOG_ODDS], 0.0)
                    if total == 0:
                        break
                if total > found[row, 0]:
                    found[row, 0], found[row, 1] = total, time_s
            time_s += max(wait_s, STEP_S)
