"""Decides what object a tracklet is, and whether that may be released."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wakeline.core.columns import Array
from wakeline.core.settings import Settings
from wakeline.space import filter_rules as rules
from wakeline.space import filter_score as scores
from wakeline.space.filter_radar import learn, radar_records
from wakeline.space.filter_rules import RELEASED, UNDECIDED, WITHHELD, Decision
from wakeline.space.filter_sky import Sky
from wakeline.space.filter_track import CONTESTED, FEWEST_ROWS, OUTLIER, ROW_CHI_SQUARE
from wakeline.space.fit import fit_orbit
from wakeline.space.frames import DAY_US
from wakeline.space.sensor import Sensor
from wakeline.space.whitelist_boxes import Box, place_in_boxes

_UNIX_EPOCH_JD = 2440587.5
_LOG_UNKNOWN = 13.0  # how much likelier it is that some unknown object passes than a given one
_USUAL_ERROR_KM = 10.0  # elements with a larger predicted error compete from further away
_HOPELESS_LOG10_ODDS = -4.0
_MOST_DROPPED = 4
_MOST_FITTED = 400
_SMALLEST_SIGMA_KM = 1e-3
_EXACT = np.zeros((6, 6))
_MEASURES = ("time_us", "azimuth_deg", "elevation_deg", "range_km", "range_rate_km_s")


class _Candidate(NamedTuple):
    likelihood: float
    norad_id: int
    row: int
    """Of the sky's elements."""
    error_km: float
    box: str | None
    found: Array


class Finding(NamedTuple):
    decision: Decision
    hopeful: bool = False
    """Whether more detections may yet earn a release."""
    evidence: Array | None = None
    """On the sensor's biases, if the object is beyond doubt."""


class Judge:
    def __init__(
        self, settings: Settings, sensors: Sequence[Sensor], sky: Sky, boxes: Sequence[Box]
    ) -> None:
        self.radars = radar_records(sensors, settings["filter.bias_sigmas"])
        self._settings, self._sensors, self._sky, self._boxes = settings, sensors, sky, boxes
        self._least_odds = rules.log10_min_odds(settings)
        self._gates_km = [
            [
                max(settings[f"filter.{alone}{axis}_km"], _SMALLEST_SIGMA_KM)
                for axis in ("along", "across")
            ]
            for alone in ("alone_", "")
        ]
        self._picked = np.empty(scores.SAMPLES, np.int64)
        self._design = np.empty(scores.DESIGN)

    def identify(self, rows: Array, tracks: Array, slot: int, radar: int) -> Finding:
        """By the catalogue. A first row that proves to be an outlier is marked as one."""
        picked = self._picked[: scores.sample(rows, tracks, slot, self._picked)]
        if not len(picked):
            return Finding(Decision(WITHHELD, rules.NO_MATCH))
        dropped: list[int] = []
        while candidates := self._candidates(rows, picked, radar):
            found = candidates[0].found
            if found[scores.WORST] < ROW_CHI_SQUARE or len(dropped) == _MOST_DROPPED:
                break
            if len(picked) <= FEWEST_ROWS:
                break
            dropped.append(picked[int(found[scores.WORST_SAMPLE])])
            picked = picked[picked != dropped[-1]]
        if not candidates:
            return Finding(Decision(WITHHELD, rules.NO_MATCH))
        finding = self._weigh(candidates, len(picked))
        if dropped and finding.decision.verdict == RELEASED:
            rows["fate"][dropped] = OUTLIER
        return finding

    def by_own_orbit(self, finding: Finding, members: Array, radar: int) -> Finding:
        """Hold a tracklet that no catalogued object explains against the whitelist's bounds."""
        sound = members[members["fate"] <= CONTESTED]
        sound = sound[:: len(sound) // _MOST_FITTED + 1]
        if len(sound) < FEWEST_ROWS:
            return finding
        fit = fit_orbit(self._sensors[radar], *(sound[name] for name in _MEASURES))
        if fit is None or not fit.rms <= rules.MOST_SCATTER_SIGMAS:
            return finding
        sigmas = self._settings["filter.box_sigmas"]
        box, inside = place_in_boxes(self._boxes, fit.state, fit.covariance, sigmas)
        if box is None:
            return finding
        verdict, reason = (RELEASED, rules.IN_BOX) if inside else (UNDECIDED, rules.BOX_UNCERTAIN)
        if inside:  # the bounds release it, not an object that fits too badly to be named
            return Finding(Decision(verdict, reason, scatter_sigmas=fit.rms, box=box), True)
        return Finding(finding.decision._replace(verdict=verdict, reason=reason, box=box), True)

    def learn(self, radar: int, evidence: Array) -> None:
        learn(self.radars, radar, evidence)

    def _candidates(self, rows: Array, picked: Array, radar: int) -> list[_Candidate]:
        """Those within reach, the likeliest first."""
        sky, site, middle = self._sky, self._sensors[radar].site, picked.item(len(picked) // 2)
        time_us, position_km, noise_km = scores.locate(rows, middle, self.radars, radar, site)
        near = sky.near(time_us, position_km, noise_km).tolist()
        if not near:
            return []
        day, rest_us = divmod(time_us, DAY_US)
        gate_km = self._gates_km[sky.has_rivals(time_us)]
        table, errors_km = np.empty((len(near), scores.CANDIDATE)), []
        for at, row in enumerate(near):
            failed, position, velocity = sky.elements.satrec(row).sgp4(
                day + _UNIX_EPOCH_JD, rest_us / DAY_US
            )
            errors_km.append(sky.error_km(row, time_us))
            widening = max(1.0, errors_km[-1] / _USUAL_ERROR_KM)
            given = (*position, *velocity, widening, *gate_km)
            table[at, : scores.LIKELIHOOD] = math.nan if failed else given
        scores.score(table, rows, picked, self.radars, radar, site, self._design)
        candidates = []
        for at, likelihood in enumerate(table[:, scores.LIKELIHOOD].tolist()):
            if likelihood > -math.inf:
                found, number = table[at], sky.elements.norad_id.item(near[at])
                box = None
                if self._boxes and number not in sky.listed:
                    name, inside = place_in_boxes(self._boxes, found[:6], _EXACT, 0.0)
                    box = name if inside else None
                candidates.append(
                    _Candidate(likelihood, number, near[at], errors_km[at], box, found)
                )
        return sorted(candidates, key=lambda candidate: (-candidate.likelihood, candidate.norad_id))

    def _objection(self, candidate: _Candidate) -> str | None:
        """Why an object could not be released even if it were certain."""
        if candidate.norad_id not in self._sky.listed and candidate.box is None:
            return rules.NOT_WHITELISTED
        if candidate.norad_id in self._sky.docked:
            return rules.DOCKED
        stale = not candidate.error_km <= self._settings["filter.max_error_km"]
        return rules.STALE if stale else None

    def _weigh(self, candidates: list[_Candidate], samples: int) -> Finding:
        best, most_chi_square = candidates[0], self._settings["filter.max_chi_square"]
        _, _, gate, best_fit, scatter, worst, _, lead_km = best.found[
            scores.LIKELIHOOD : scores.BIAS
        ].tolist()
        unknown = _LOG_UNKNOWN + max(c.found.item(scores.ANY_ORBIT) for c in candidates)
        objection = self._objection(best)
        permitted = [c for c in candidates if self._objection(c) is None]
        ours = permitted if objection is None else [best]
        theirs = [c for c in candidates if all(c is not one for one in ours)]
        odds = _log10_sum([c.likelihood for c in ours])
        odds -= _log10_sum([unknown, *(c.likelihood for c in theirs)])
        hopeful = bool(permitted) and (
            _log10_sum([permitted[0].likelihood]) - _log10_sum([unknown, best.likelihood])
            > _HOPELESS_LOG10_ODDS
        )
        if not (best.likelihood > unknown and best_fit <= most_chi_square):
            return Finding(Decision(WITHHELD, rules.NO_MATCH, rival_id=best.norad_id), hopeful)

        rival = next((c.norad_id for c in (*theirs, *ours[1:])), None)
        is_clean = scatter <= rules.MOST_SCATTER_SIGMAS and worst < ROW_CHI_SQUARE
        is_sure = odds >= self._least_odds
        if objection == rules.DOCKED:
            reason, rival = objection, self._sky.docked[best.norad_id]
        elif objection == rules.NOT_WHITELISTED and not is_sure and len(candidates) > 1:
            second = self._objection(candidates[1])
            close = best.likelihood - candidates[1].likelihood < self._least_odds * math.log(10)
            doubts = {None: rules.AMBIGUOUS, rules.DOCKED: rules.DOCKED}
            reason = doubts.get(second, objection) if close else objection
        elif objection:
            reason = objection
        elif samples < FEWEST_ROWS:
            reason = rules.TOO_SHORT
        elif not (gate <= most_chi_square and is_clean):
            reason = rules.POOR_FIT
        elif not is_sure:
            reason = rules.AMBIGUOUS
        else:
            reason = rules.IN_BOX if best.box else rules.IDENTIFIED
        decision = Decision(
            RELEASED if reason in (rules.IDENTIFIED, rules.IN_BOX) else WITHHELD,
            reason, best.norad_id, rival, odds, self._sky.elements.epoch_us.item(best.row),
            gate, scatter, lead_km, best.error_km, best.box,
        )  # fmt: skip
        teaches = is_sure and is_clean and gate <= most_chi_square
        return Finding(decision, hopeful, best.found[scores.BIAS :] if teaches else None)


def _log10_sum(logs: list[float]) -> float:
    """Of the numbers that have these natural logarithms."""
    most = max(logs)
    return (most + math.log(sum(math.exp(log - most) for log in logs))) / math.log(10)
