"""The International Standard Atmosphere up to 20 km. Every altitude is a pressure altitude."""

import math

import numpy as np

from wakeline.jit import inline

FOOT_M = 0.3048
GRAVITY_M_S2 = 9.80665
GAS_CONSTANT = 287.05287
SEA_LEVEL_PA = 101_325.0
SEA_LEVEL_K = 288.15
SEA_LEVEL_SOUND_M_S = math.sqrt(1.4 * GAS_CONSTANT * SEA_LEVEL_K)

_LAPSE_K_M = 0.0065
_TROPOPAUSE_M = 11_000.0
_TROPOPAUSE_K = SEA_LEVEL_K - _LAPSE_K_M * _TROPOPAUSE_M
_EXPONENT = GRAVITY_M_S2 / (_LAPSE_K_M * GAS_CONSTANT)
_TROPOPAUSE_PA = SEA_LEVEL_PA * (_TROPOPAUSE_K / SEA_LEVEL_K) ** _EXPONENT
_SCALE_HEIGHT_M = GAS_CONSTANT * _TROPOPAUSE_K / GRAVITY_M_S2

# A table is four times quicker than the power law, and within 0.001% of it.
_LOWEST_M, _STEP_M = -1000.0, 50.0
_ALTITUDES_M = np.arange(_LOWEST_M, 20_001.0, _STEP_M)
_PRESSURES_PA = np.where(
    _ALTITUDES_M < _TROPOPAUSE_M,
    SEA_LEVEL_PA * (1 - _LAPSE_K_M * _ALTITUDES_M / SEA_LEVEL_K) ** _EXPONENT,
    _TROPOPAUSE_PA * np.exp((_TROPOPAUSE_M - _ALTITUDES_M) / _SCALE_HEIGHT_M),
)


def pressure_altitude_m(pressure_pa: float) -> float:
    if pressure_pa < _TROPOPAUSE_PA:
        return _TROPOPAUSE_M + _SCALE_HEIGHT_M * math.log(_TROPOPAUSE_PA / pressure_pa)
    return SEA_LEVEL_K / _LAPSE_K_M * (1 - math.pow(pressure_pa / SEA_LEVEL_PA, 1 / _EXPONENT))


@inline
def between(low: float, high: float, share: float) -> float:
    return low + (high - low) * share


@inline
def cell(place: float, count: int) -> tuple[int, float]:
    """The row of a table at or before `place`, and the share of the way to the next.

    Places beyond the table count as its ends, and NaN as its start.
    """
    if not place > 0:
        return 0, 0.0
    row = int(min(place, count - 2.0))
    return row, min(place - row, 1.0)


@inline
def standard_k(altitude_m: float) -> float:
    return max(SEA_LEVEL_K - _LAPSE_K_M * altitude_m, _TROPOPAUSE_K)


@inline
def pressure_pa(altitude_m: float) -> float:
    row, share = cell((altitude_m - _LOWEST_M) * (1 / _STEP_M), len(_PRESSURES_PA))
    return between(_PRESSURES_PA[row], _PRESSURES_PA[row + 1], share)


@inline
def density_kg_m3(altitude_m: float, warmer_k: float) -> float:
    """`warmer_k` is, here and elsewhere, how much warmer the air is than standard."""
    return pressure_pa(altitude_m) / (GAS_CONSTANT * (standard_k(altitude_m) + warmer_k))


@inline
def sound_m_s(altitude_m: float, warmer_k: float) -> float:
    return math.sqrt(1.4 * GAS_CONSTANT * (standard_k(altitude_m) + warmer_k))


@inline
def impact_pa(cas_m_s: float) -> float:
    """What a pitot tube reads above static pressure at a calibrated airspeed, at any height."""
    heating = 1 + 0.2 * (cas_m_s / SEA_LEVEL_SOUND_M_S) ** 2
    return SEA_LEVEL_PA * (heating**3 * math.sqrt(heating) - 1)


@inline
def mach_at(impact: float, altitude_m: float) -> float:
    return math.sqrt(5 * (math.pow(impact / pressure_pa(altitude_m) + 1, 2 / 7) - 1))
