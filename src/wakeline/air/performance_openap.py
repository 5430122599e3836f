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

from wakeline.air.atmosphere import FOOT_M
from wakeline.air.performance_model import (
    MODEL,
    TABLE_ALTITUDES_FT,
    TABLE_SPEEDS_KT,
    TABLE_THRUSTS,
)
from wakeline.core.columns import Array
from wakeline.geo.sphere import KNOT_M_S
from wakeline.jit import cache_folder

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
    model["ceiling_ft"] = model["heavy_ceiling_ft"] = aircraft["ceiling"] / FOOT_M
    model["mmo"] = aircraft["mmo"]
    model["mach"] = min(aircraft["cruise"]["mach"], aircraft["mmo"])
    model["vmo_kt"] = vmo_kt = aircraft["vmo"] or 340
    model["slow_kt"] = usual.finalapp_vcas()["default"] / KNOT_M_S
    model["climb_kt"] = min(usual.climb_const_vcas()["default"] / KNOT_M_S, vmo_kt)
    model["descent_kt"] = min(usual.descent_const_vcas()["default"] / KNOT_M_S, vmo_kt)
    model["cruise_kt"] = model["climb_kt"]

    model["most_thrust_n"] = source.engine["max_thrust"] * aircraft["engine"]["number"]
    model["flow_kg_s"] = source.at_thrust(TABLE_THRUSTS * model["most_thrust_n"])
    model["flow_by_speed"][0] = model["cruise_factor"] = 1
    speeds, altitudes = np.meshgrid(TABLE_SPEEDS_KT, TABLE_ALTITUDES_FT)
    thrust = source.thrust.climb(speeds.ravel(), altitudes.ravel(), 0)
    model["climb_thrust_n"] = np.maximum(thrust, 0).reshape(speeds.shape)
