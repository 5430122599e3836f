"""Tabulates OpenAP's aircraft by calling it, once for each version of it and of this code."""

import hashlib
import warnings
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any
from zipfile import BadZipFile

import numpy as np

from wakeline.air.atmosphere import FOOT_M, GRAVITY_M_S2, pressure_altitude_m
from wakeline.air.performance_model import (
    MODEL,
    TABLE_ALTITUDES_FT,
    TABLE_SPEEDS_KT,
    TABLE_THRUSTS,
)
from wakeline.core.columns import Array
from wakeline.geo.sphere import KNOT_M_S
from wakeline.jit import cache_folder

# A coefficient. Above it a real wing's drag rises and buffet nears, but OpenAP's polars show
# neither and would put every optimum at the certified ceiling.
_MOST_CRUISE_LIFT = 0.53
_LAST_CLIMB_M_S = 1.5  # 300 ft/min, which by convention is left at the highest cruising level
_USUAL_MASS = 0.85  # of MTOW
_PASSENGER_KG = 100  # with baggage
_WIDE_BODY_FREIGHT = 1.3  # the whole load against the passengers alone


@cache
def openap_models() -> tuple[list[str], list[str], Array]:
    """Each type's designator, the name of its model, and the models."""
    digest = hashlib.sha256(version("openap").encode())
    for name in ("performance_openap.py", "performance_model.py"):
        digest.update(Path(__file__).with_name(name).read_bytes())
    path = cache_folder() / f"openap-{digest.hexdigest()[:16]}.npz"
    with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(path) as saved:
        models = saved["models"].view(MODEL)
        return saved["types"].tolist(), saved["names"].tolist(), models
    types, names, models = _tabulate_all()
    with suppress(OSError):  # without a cache, every start pays a few seconds
        path.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=path.parent, delete=False) as file:
            np.savez(file, types=types, names=names, models=models.view(np.uint8))
        Path(file.name).replace(path)
    return types, names, models


def _tabulate_all() -> tuple[list[str], list[str], Array]:
    with warnings.catch_warnings(record=True):  # it warns of each part borrowed from another type
        import openap

        types = [name.upper() for name in openap.prop.available_aircraft()]
        names, models = [], np.zeros(len(types), MODEL)
        for designator, model in zip(types, models, strict=True):
            source = openap.FuelFlow(designator, use_synonym=True)
            _tabulate(source, model)
            try:
                openap.Drag(designator)
                names.append(f"OpenAP {designator}")
            except ValueError:
                lender = source.drag.polar["aircraft"]
                names.append(f"OpenAP {designator} with the drag of the {lender}")
    return types, names, models


def _tabulate(source: Any, model: Any) -> None:
    aircraft, usual, polar = source.aircraft, source.wrap, source.drag.polar["clean"]
    model["empty_kg"], model["mtow_kg"] = aircraft["oew"], aircraft["mtow"]
    seats = (aircraft["pax"]["low"] + aircraft["pax"]["high"]) / 2
    freight = _WIDE_BODY_FREIGHT if aircraft["fuselage"]["width"] > 4.5 else 1
    model["payload_kg"] = min(seats * _PASSENGER_KG * freight, aircraft["mlw"] - aircraft["oew"])
    model["wing_m2"] = aircraft["wing"]["area"]
    model["cd0"], model["cd2"] = polar["cd0"], polar["k"]
    model["mmo"] = aircraft["mmo"]
    model["mach"] = min(aircraft["cruise"]["mach"], aircraft["mmo"])
    model["vmo_kt"] = vmo_kt = aircraft["vmo"] or 340
    model["liftoff_kt"] = usual.takeoff_speed()["default"] / KNOT_M_S
    model["slow_kt"] = usual.finalapp_vcas()["default"] / KNOT_M_S
    model["climb_kt"] = min(usual.climb_const_vcas()["default"] / KNOT_M_S, vmo_kt)
    model["descent_kt"] = min(usual.descent_const_vcas()["default"] / KNOT_M_S, vmo_kt)
    model["cruise_kt"] = model["climb_kt"]

    model["ceiling_ft"] = aircraft["ceiling"] / FOOT_M
    heavy_ft, light_ft = (_ceiling_ft(model, share * aircraft["mtow"]) for share in (1, 0.75))
    model["heavy_ceiling_ft"] = heavy_ft
    model["ceiling_ft_kg"] = (light_ft - heavy_ft) / (0.25 * aircraft["mtow"])

    model["most_thrust_n"] = source.engine["max_thrust"] * aircraft["engine"]["number"]
    model["flow_kg_s"] = source.at_thrust(TABLE_THRUSTS * model["most_thrust_n"])
    model["flow_by_speed"][0] = model["cruise_factor"] = 1
    model["climb_thrust_n"] = _climb_thrusts_n(source, model)


def _ceiling_ft(model: Any, mass_kg: float) -> float:
    """Where the wing, at the usual Mach number, reaches its greatest lift in cruise."""
    lift_pa = 0.7 * model["mach"] ** 2 * model["wing_m2"] * _MOST_CRUISE_LIFT
    return pressure_altitude_m(mass_kg * GRAVITY_M_S2 / lift_pa) / FOOT_M


def _climb_thrusts_n(source: Any, model: Any) -> Array:
    speeds, altitudes = np.meshgrid(TABLE_SPEEDS_KT, TABLE_ALTITUDES_FT)
    kt, ft, rate = speeds.ravel(), altitudes.ravel(), 0.0
    mass_kg = _USUAL_MASS * model["mtow_kg"]
    weight_n = mass_kg * GRAVITY_M_S2
    for _ in range(3):  # its thrust depends on the rate of climb that the thrust gives
        thrust = source.thrust.climb(kt, ft, rate)
        slope = (thrust - source.drag.clean(mass_kg, kt, ft)) / weight_n
        rate = np.clip(slope * kt * KNOT_M_S / FOOT_M * 60, 0, 4000)

    # Some engines are given too little to reach the levels at which their aircraft cruise.
    top_ft = min(_ceiling_ft(model, mass_kg), model["ceiling_ft"])
    top_m_s = source.aero.mach2tas(model["mach"], top_ft * FOOT_M)
    top = top_m_s / KNOT_M_S, top_ft
    needed_n = source.drag.clean(mass_kg, *top) + weight_n * _LAST_CLIMB_M_S / top_m_s
    lacking = max(needed_n / source.thrust.cruise(*top) - 1, 0)
    table: Array = np.maximum(thrust * (1 + lacking * np.minimum(ft / top_ft, 1)), 0)
    return table.reshape(speeds.shape)
