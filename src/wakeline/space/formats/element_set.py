"""One object's SGP4 mean elements, as every element format yields them."""

import math
from typing import NamedTuple


class ElementSet(NamedTuple):
    norad_id: int
    name: str
    designator: str
    """The international designator, as 1998-067A, or empty."""
    epoch_us: int
    mean_motion_rev_day: float
    eccentricity: float
    inclination_deg: float
    raan_deg: float
    arg_perigee_deg: float
    mean_anomaly_deg: float
    bstar: float
    """The drag term, per Earth radius."""
    mean_motion_dot: float
    """Half the first derivative in rev/day^2. SGP4 uses neither this nor the next."""
    mean_motion_ddot: float


def checked(found: ElementSet) -> ElementSet:
    """The set, or ValueError if it cannot describe an Earth orbit."""
    if not 0 <= found.norad_id < 2**63:
        raise ValueError(f"{found.norad_id} is not a catalogue number")
    if not math.isfinite(sum(found[4:])):
        raise ValueError("an element is not a finite number")
    if not 0 < found.mean_motion_rev_day < 18:
        raise ValueError(f"no orbit has {found.mean_motion_rev_day} revolutions a day")
    if not 0 <= found.eccentricity < 1:
        raise ValueError(f"the eccentricity {found.eccentricity} is not from 0 to under 1")
    if not 0 <= found.inclination_deg <= 180:
        raise ValueError(f"the inclination {found.inclination_deg} is not from 0 to 180 degrees")
    return found
