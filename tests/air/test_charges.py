import gzip

import numpy as np
import pytest

from tests.air.flying import KM_PER_DEGREE, are, charge_along, files
from tests.air.grib_files import micros
from wakeline.air.charges import Charges, weight_factor
from wakeline.errors import InputError

ZONES = are(AA=(-9, 0, 9, 4), BB=(-9, 4, 9, 10))
UR = "AA\t2020/02/01\t2020/02/29\t5000\t\t\tA land\nBB\t2020/02/01\t2020/02/29\t8000\t1.5\tXXX\tB\n"


def charges_of(rates):
    return Charges(ZONES, [("rates", rates if isinstance(rates, bytes) else rates.encode())])


def degrees(text):
    size = int(text[:-5]) + int(text[-5:-3]) / 60 + int(text[-3:-1]) / 3600
    return size if text[-1] in "NE" else -size


def test_ryr9qr_pays_901_euros(real_data):
    folder = real_data / "air"
    charges = Charges(files(folder / "charges", "*.are"), files(folder / "charges", "*.ur"))
    lines = gzip.decompress((folder / "ddr/sample_v5.ALL_FT+.gz").read_bytes()).decode().split("\n")
    (fields,) = [line.split(";") for line in lines if ";RYR9QR;" in line]
    places = [point.split(":")[6] for point in fields[85].split()]
    route = [(degrees(place[:7]), degrees(place[7:])) for place in places if place]
    assert weight_factor(79_000) * charge_along(charges, route) == pytest.approx(901, rel=0.01)


def test_the_weight_factor_is_rounded_as_the_formula_says():
    assert [weight_factor(kg) for kg in (79_000, 50_000, 2049, 1900)] == [1.26, 1, 0.2, 0]


@pytest.mark.parametrize("points", [2, 3, 1000])
def test_each_zone_charges_its_share_less_20_km_at_an_airport(points):
    route = [(0, lon) for lon in np.linspace(1, 9, points)]
    expected = 0.5 * 3 * KM_PER_DEGREE + 0.8 * 5 * KM_PER_DEGREE
    assert charge_along(charges_of(UR), route, whole=False) == pytest.approx(expected, abs=0.01)
    assert charge_along(charges_of(UR), route) == pytest.approx(expected - 10 - 16, abs=0.01)


def test_a_detour_inside_a_zone_is_free_and_so_is_flight_outside_all():
    charges = charges_of(UR)
    straight = charge_along(charges, [(0, -5), (0, 15)])
    assert straight == pytest.approx((0.5 * 4 + 0.8 * 6) * KM_PER_DEGREE, abs=0.05)
    bent = [(0, -5), (0, 1), (5, 2), (0, 3), (0, 15)]
    assert charge_along(charges, bent) == pytest.approx(straight, abs=0.05)
    assert charge_along(charges, [(0, 1), (0, 1.3)]) == 0
    assert charge_along(Charges(), bent) == 0


@pytest.mark.parametrize(
    ("time", "eur", "nearest"),
    [
        ("2019-06-01", 50, True),
        ("2020-02-01", 50, False),
        ("2020-02-29T23:59", 50, False),
        ("2020-03-01", 50, True),
        ("2020-04-20", 60, True),
        ("2020-05-31T12:00", 60, False),
        ("2031-01-01", 60, True),
    ],
)
def test_outside_the_rates_dates_the_nearest_hold_and_are_marked(time, eur, nearest):
    charges = charges_of("AA 2020/02/01 2020/02/29 5000\nAA 2020/05/01 2020/05/31 6000\n")
    found = charge_along(charges, [(0, 1), (0, 1 + 100 / KM_PER_DEGREE)], micros(time), False)
    assert (found, charges.period(micros(time))[1]) == (pytest.approx(eur), nearest)
    assert charges.notes == ["These zones have no unit rate and are free: BB."]


@pytest.mark.parametrize(
    "rates",
    [
        "\ufeff" + UR.replace("\n", "\r\n\r\n"),
        "Unit rates\n" + UR.replace("\t", ",").lower(),
        "zone,unit_rate\nAA,50\nBB,80.00\n",
        "Rates\n\nZone;From;To;Unit rate (EUR)\naa;01.02.2020;29.02.2020;50,0\nbb;;;80\n",
        "zone,from,to,rate_cents\nAA,2020-02-01,2020-02-29,5000\nBB,2020-02-01,2020-02-29,8000\n",
    ],
)
def test_rates_read_the_same_however_they_are_saved(rates):
    route, time_us = [(0, 1), (0, 9)], micros("2020-02-29T12:00")
    assert charge_along(charges_of(rates), route) == charge_along(charges_of(UR), route)
    assert not charges_of(rates).period(time_us)[1]


@pytest.mark.parametrize(
    ("rates", "cause"),
    [
        ("", "rates is empty"),
        (UR + "CC\t2020/02/30\t2020/02/31\t1\n", "Line 3 of rates"),
        ("AA\t2020/02/01\t2020/02/29\tx\n" + UR, "rates"),
        ("AA,2020-02-01,2020-02-29,50.25\n", "whole cents"),
        ("AA\t2020/03/01\t2020/02/01\t1\n", "ends before it starts"),
        ("zone,rate\nAA,5000\n", "if that is cents"),
        ("zone,rate\nAA,50\nBB,\n", "Line 3 of rates"),
        ("zone,month,rate\nAA,1,50\nAA,2,60\n", "several rates"),
        ("zone,rate\nCC,50\n", "No zone in rates"),
    ],
)
def test_unusable_rates_are_refused_with_their_cause(rates, cause):
    with pytest.raises(InputError, match=cause):
        charges_of(rates)


def test_zones_need_rates():
    with pytest.raises(InputError, match="together"):
        Charges(ZONES)
