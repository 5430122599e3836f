import pytest

from wakeline.air import atmosphere as isa


# From the tables of ICAO Doc 7488, by geopotential altitude.
@pytest.mark.parametrize(
    ("metres", "kelvin", "pascals", "density", "sound"),
    [
        (-500, 291.40, 107_478, 1.28489, 342.21),
        (0, 288.15, 101_325, 1.22500, 340.29),
        (5000, 255.65, 54_019.9, 0.73612, 320.53),
        (11_000, 216.65, 22_632.0, 0.36392, 295.07),
        (15_000, 216.65, 12_044.6, 0.19367, 295.07),
    ],
)
def test_the_standard_atmosphere_is_icaos(metres, kelvin, pascals, density, sound):
    metres = float(metres)
    found = isa.pressure_pa(metres), isa.density_kg_m3(metres, 0.0), isa.sound_m_s(metres, 0.0)
    assert (isa.standard_k(metres), *found) == pytest.approx(
        (kelvin, pascals, density, sound), rel=5e-5
    )
    assert isa.pressure_altitude_m(pascals) == pytest.approx(metres, abs=0.1)


def test_290_kt_at_fl280_is_badas_437_87_kt_true():
    metres, knot = 28_000 * 0.3048, 1852 / 3600
    mach = isa.mach_at(isa.impact_pa(290 * knot), metres)
    assert mach * isa.sound_m_s(metres, 0.0) / knot == pytest.approx(437.87, abs=0.02)
