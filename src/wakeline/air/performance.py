"""Finds the model of an aircraft type: the user's BADA, else OpenAP, else a named substitute."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wakeline.air.performance_bada import read_bada
from wakeline.air.performance_model import MODEL
from wakeline.air.performance_openap import openap_models
from wakeline.core.columns import Array

# Types that OpenAP lacks, after the one of its own that is nearest in mass and role.
_SIMILAR = {
    "A319": "BCS3 A223",
    "A318": "BCS1 A221 A148 A158",
    "A332": "A338 A337 A3ST IL76",
    "A333": "A339",
    "A343": "A342 IL96 MD11 DC10",
    "A359": "A35K",
    "A320": "C919 MC23 MD90",
    "B734": "B732 B733 B735 B712 MD81 MD82 MD83 MD87 MD88",
    "B737": "B736",
    "B738": "P8",
    "B744": "B741 B742 B743 B74S BLCF A124",
    "B752": "B753 B722 T204 T154",
    "B763": "B762 B764 A306 A30B A310",
    "B77W": "B77L B778 B779 A345 A346",
    "B789": "B78X",
    "C550": "C500 C501 C510 C525 C25A C25B C25C C25M C551 C560 C56X C650 E50P E55P LJ31 LJ35 LJ40 "
    "LJ45 LJ60 LJ75 PC24 PRM1 BE40 HDJT P180",
    "CRJ9": "CRJ7 CRJX",
    "E145": "E135 E35L E45X CRJ1 CRJ2 CL30 CL35 CL60 C680 C68A C700 C750 E545 E550 F2TH F900 FA50 "
    "G280 H25B",
    "E190": "E290 SU95 F100 RJ85 RJ1H B462 B463 AJ27",
    "E195": "E295",
    "E75L": "E75S E275 F70 RJ70 B461",
    "GLF6": "GLF4 GLF5 GA5C GA6C GA7C GLEX GL5T GL7T FA7X FA8X",
}
_COMMONEST = "A320"

# OpenAP has no turboprop, and a jet's best trajectory is one that no turboprop could fly.
_TURBOPROPS = {
    "C550": "BE20 B350 B190 L410 D228 SW4 JS32 JS41 PC12 DHC6",
    "E145": "AT43 AT44 AT45 AT46 AT72 AT73 AT75 AT76 DH8A DH8B DH8C DH8D SF34 SB20 F50 D328",
}
_TURBOPROP_LIMITS = {
    "ceiling_ft": 25_000,
    "vmo_kt": 250,
    "mmo": 0.55,
    "mach": 0.47,
    "liftoff_kt": 115,
    "slow_kt": 110,
    "climb_kt": 180,
    "cruise_kt": 220,
    "descent_kt": 230,
}


@dataclass(frozen=True)
class Aircraft:
    index: int
    """Of its record in `Performance.models`."""
    model: str
    """As shown to users, such as `OpenAP B738` or `OpenAP B734 in place of B733`."""
    substitute: bool
    mtow_kg: float
    """The model's, so not the type's own where that is a substitute."""


class Performance:
    def __init__(self, bada: Sequence[tuple[str, bytes]] = ()) -> None:
        types, names, models = openap_models()
        self._found = {name: (index, False) for index, name in enumerate(types)}
        for name, others in _SIMILAR.items():
            for other in others.split():
                self._found.setdefault(other, (types.index(name), True))
        slowed = models[[types.index(name) for name in _TURBOPROPS]]
        for field, limit in _TURBOPROP_LIMITS.items():
            slowed[field] = limit
        for name, others in _TURBOPROPS.items():
            self._found |= dict.fromkeys(others.split(), (len(names), True))
            names = [*names, f"OpenAP {name} at a turboprop's speeds and levels"]
        models = np.concatenate([models, slowed], dtype=MODEL)
        if bada:
            own_names, own_models, own_types = read_bada(bada)
            for designator, (name, substitute) in own_types.items():
                self._found[designator] = len(names) + own_names.index(name), substitute
            names = names + [f"BADA {name}" for name in own_names]
            models = np.concatenate([models, own_models], dtype=MODEL)
        self._names = names
        self.models: Array = models

    def find(self, aircraft_type: str | None) -> Aircraft | None:
        """Without a type there is no model. One that nobody knows is flown as an A320."""
        designator = (aircraft_type or "").strip().upper()
        if not designator:
            return None
        index, substitute = self._found.get(designator) or (self._found[_COMMONEST][0], True)
        name = self._names[index]
        if substitute:
            name += f" in place of {'' if designator in self._found else 'unknown '}{designator}"
        return Aircraft(index, name, substitute, float(self.models["mtow_kg"][index]))
