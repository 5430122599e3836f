import json

import pytest

from wakeline.errors import InputError
from wakeline.space.sensor import Sensor, read_sensors

KAENA = {
    "latitude_deg": 21.572056,
    "longitude_deg": -158.266578,
    "altitude_m": 300,
    "sigma_azimuth_deg": 0.0224,
    "sigma_elevation_deg": 0.0139,
    "sigma_range_km": 0.0925,
}


def read(*documents):
    return read_sensors([(f"{at}.json", json.dumps(d).encode()) for at, d in enumerate(documents)])


def test_names_come_from_the_file_or_the_place():
    sensors = read([KAENA | {"name": " a "}, KAENA | {"id": 7}], KAENA | {"sensor": "c"}, KAENA)
    assert list(sensors) == ["a", "7", "c", "21.5721N-158.2666W"]
    assert sensors["a"] == Sensor("a", **KAENA)
    assert list(read(KAENA | {"longitude_deg": 201.733422})) == ["21.5721N-158.2666W"]


def test_quoted_numbers_a_byte_order_mark_and_a_repeated_file_are_read():
    content = json.dumps(KAENA | {"Name": "k", "bias_range_km": "0.08", "ut1_utc_s": 0})
    (sensor,) = read_sensors([("k.json", content.encode("utf-8-sig"))] * 2).values()
    assert (sensor.name, sensor.bias_range_km) == ("k", 0.08)
    assert all(type(value) is float for value in sensor.site)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (KAENA | {"sigma_rnage_km": 1}, "did you mean sigma_range_km"),
        (KAENA | {"lat": 1}, "did you mean latitude_deg"),
        (KAENA | {"latitude_deg": 91}, "latitude_deg cannot be 91"),
        (KAENA | {"latitude_deg": "21,5"}, "latitude_deg cannot be '21,5'"),
        (KAENA | {"altitude_m": True}, "altitude_m cannot be True"),
        (KAENA | {"sigma_range_km": 0}, "sigma_range_km cannot be 0"),
        (KAENA | {"ut1_utc_s": float("nan")}, "ut1_utc_s cannot be nan"),
        (KAENA | {"sigma_range_km": None}, "lacks sigma_range_km"),
        (KAENA | {"name": ["a"]}, "name as text"),
        ([KAENA, KAENA | {"altitude_m": 0}], "its own name"),
        ([], "no sensor"),
        (3, "no sensor"),
    ],
)
def test_a_bad_file_is_refused_by_name_and_cause(document, message):
    with pytest.raises(InputError, match=rf"0\.json.*{message}"):
        read(document)


@pytest.mark.parametrize("content", [b"", b"latitude_deg = 3", b"\xff\x00\x81"])
def test_other_content_is_refused(content):
    with pytest.raises(InputError, match="not JSON"):
        read_sensors([("s.json", content)])
