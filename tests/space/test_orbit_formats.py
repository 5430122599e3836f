import gzip
import re
from datetime import UTC, datetime
from xml.etree import ElementTree

import numpy as np
import pytest
from sgp4.api import Satrec
from sgp4.io import verify_checksum
from skyfield.api import EarthSatellite, load

from tests.space.arcs import START_US, some_elements
from wakeline.errors import InputError
from wakeline.space.elements import Elements, read_elements, tle_lines
from wakeline.space.formats.opm import opm_text
from wakeline.space.formats.orbit_tle import tle_text
from wakeline.space.orbits import STATE

EPOCH = datetime(2026, 7, 22, 6, tzinfo=UTC)
SMALL = np.diag([1e-2] * 3 + [1e-8] * 3)
LOW = [7000.0, 0, 0, 0, 5.3, 5.4]


def orbit_row(state, covariance=SMALL, **changes):
    row = {"time": EPOCH, "epoch": EPOCH, "tracklet": "berlin/7", "norad_id": 25544, "rms": 1.0}
    row |= {"detections_used": 300, "covariance": covariance.ravel().tolist()}
    return row | dict(zip(STATE, state, strict=True)) | changes


def keywords(text):
    lines = [line for line in text.splitlines() if line and not line.startswith("COMMENT ")]
    return dict(re.fullmatch(r"(\w+) *= (.*?)(?: \[.*\])?", line).groups() for line in lines)


def test_an_opm_is_in_the_celestial_frame_that_it_names():
    lines = tle_lines(some_elements(np.random.default_rng(0), 1), 0)
    satellite = EarthSatellite(*lines)
    _, place, speed = satellite.model.sgp4(2461243.5, 0.25)
    # All the doubt lies along the position, so it must turn with it.
    doubt = np.outer(np.r_[place, 0, 0, 0], np.r_[place, 0, 0, 0]) * 1e-8

    opm = keywords(opm_text(orbit_row([*place, *speed], doubt)))

    expected = satellite.at(load.timescale().from_datetime(EPOCH))
    assert (opm["REF_FRAME"], opm["EPOCH"]) == ("GCRF", "2026-07-22T06:00:00.000000")
    assert [float(opm[k]) for k in "XYZ"] == pytest.approx(expected.position.km, abs=0.003)
    speeds = [float(opm[f"{k}_DOT"]) for k in "XYZ"]
    assert speeds == pytest.approx(expected.velocity.km_per_s, abs=3e-6)
    x, _, z = expected.position.km
    assert float(opm["CZ_X"]) == pytest.approx(x * z * 1e-8, rel=1e-5)


def test_an_opm_has_the_keywords_of_the_ccsds_schema_in_their_order(real_data):
    folder = real_data / "space" / "observations" / "tdm" / "xsd"
    parts = {}
    for file in ("ndmxml-2.0.0-common-2.0.xsd", "ndmxml-2.0.0-opm-2.0.xsd"):
        parts |= {part.get("name"): part for part in ElementTree.parse(folder / file).getroot()}
    blocks = (
        "ndmHeader", "opmMetadata", "stateVectorType", "keplerianElementsType",
        "opmCovarianceMatrixAbstractType", "covarianceMatrixElementsGroup",
    )  # fmt: skip
    names = [e.get("name") for block in blocks for e in parts[block].findall(".//{*}element")]
    left_out = ("COMMENT", "REF_FRAME_EPOCH", "TRUE_ANOMALY")
    expected = ["CCSDS_OPM_VERS", *(name for name in names if name not in left_out)]
    assert list(keywords(opm_text(orbit_row(LOW)))) == expected


def test_an_opm_holds_an_escape_and_any_tracklet_name():
    text = opm_text(orbit_row([7000, 0, 0, 0, 9, 9], tracklet="é\nX = 1" * 99, norad_id=None))
    assert text.isascii()
    assert max(map(len, text.splitlines())) <= 254
    assert "nan" not in text
    assert (keywords(text)["OBJECT_ID"], "ECCENTRICITY" in text) == ("UNKNOWN", False)


def misses_km(sets):
    states = sets.propagate([START_US])[:, 0]
    for state in states[~np.isnan(states[:, 0])]:
        lines = tle_text(orbit_row(state, SMALL / 1e4)).splitlines()
        verify_checksum(*lines)
        error, place, speed = Satrec.twoline2rv(*lines).sgp4(2461243.5, 0.25)
        assert error == 0
        yield np.linalg.norm(place - state[:3]), np.linalg.norm(speed - state[3:])


@pytest.mark.parametrize(
    ("axis_km", "eccentricity"),
    [((6900, 8000), (0, 0.03)), ((24000, 27000), (0.6, 0.7)), ((42100, 42200), (0, 0.001))],
)
def test_sgp4_gives_the_state_back_from_the_tle(axis_km, eccentricity):
    sets = some_elements(np.random.default_rng(1), 20, axis_km, eccentricity)
    # A TLE rounds three angles to 0.0001 degrees, which is 74 m at the greatest height.
    assert np.all(np.max(list(misses_km(sets)), axis=0) < [0.15, 5e-5])


def test_real_orbits_of_every_kind_become_tles(real_data):
    file = real_data / "space" / "radar" / "catalog" / "celestrak-2026-07-22.tle.gz"
    sets = read_elements([("", gzip.decompress(file.read_bytes()))])
    # SGP4 folds the plane over nearer the equator than this, and a few states have no TLE.
    sets = sets.take(sets.inclination_deg > 0.015)
    sets = Elements.concat(
        [
            sets.take(np.arange(0, len(sets), 200)),
            sets.take(np.flatnonzero(sets.mean_motion_rev_day < 6)[::8]),
        ]
    )
    assert np.all(np.max(list(misses_km(sets)), axis=0) < [0.4, 1e-4])


def test_an_unknown_object_gets_the_number_99999():
    assert Satrec.twoline2rv(*tle_text(orbit_row(LOW, norad_id=None)).splitlines()).satnum == 99999


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (orbit_row([7000, 0, 0, 0, 9, 9]), "not bound"),
        (orbit_row([7000, 0, 0, 0, 4, 4]), "inside the Earth"),
        (orbit_row(LOW, np.eye(6) * 0.02**2), "too uncertain"),
        (orbit_row(LOW, norad_id=900_000_001), "cannot hold the number"),
    ],
)
def test_a_tle_is_refused_where_it_would_mislead(row, cause):
    with pytest.raises(InputError, match=cause):
        tle_text(row)
