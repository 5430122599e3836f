"""Skyfield's answers, and the orbits and places that tests ask it about."""

import gzip

import numpy as np
from skyfield.api import EarthSatellite, load, wgs84

from wakeline.space.elements import read_elements, tle_lines
from wakeline.space.sensor import Sensor

TIMESCALE = load.timescale(builtin=True)
DAY_US = 86_400_000_000


def micros(text):
    return int(np.datetime64(text, "us").astype(np.int64))


def moment(times_us):
    days, rest_us = np.divmod(times_us, DAY_US)
    return TIMESCALE.utc(1970, 1, 1 + days, 0, 0, rest_us / 1e6)


START_US = micros("2024-03-10T06:00")
UT1_UTC_S = float(moment(START_US).dut1)
BERLIN = Sensor("berlin", 52.520007, 13.404954, 36.19, ut1_utc_s=UT1_UTC_S)


def place(sensor):
    return wgs84.latlon(sensor.latitude_deg, sensor.longitude_deg, sensor.altitude_m)


def as_tle(elements):
    """Rounded as Skyfield will read them."""
    text = "\n".join(line for at in range(len(elements)) for line in tle_lines(elements, at))
    return read_elements([("invented.tle", text.encode())])


def satellite(elements, index):
    return EarthSatellite(*tle_lines(elements, index), ts=TIMESCALE)


def sees(sensor, body, times_us):
    """Rows of azimuth, elevation, range and range rate."""
    site = place(sensor)
    seen = (body - site).at(moment(times_us)).frame_latlon_and_rates(site)
    return np.stack([seen[1].degrees, seen[0].degrees, seen[2].km, seen[5].km_per_s], axis=-1)


def turn_deg(a, b):
    return (a - b + 180) % 360 - 180


def named_bytes(path):
    content = path.read_bytes()
    return path.name, gzip.decompress(content) if path.suffix == ".gz" else content
