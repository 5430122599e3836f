import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wakeline.errors import InputError
from wakeline.space.elements import Elements
from wakeline.space.kepler import Kepler
from wakeline.space.whitelist import Whitelist

EPOCH, EPOCH_US = "2018-02-22T08:35:00Z", 1_519_288_500_000_000
# The two whitelisted orbits of the PICARD paper, then three that it took for the second.
PAPER = {
    3803246: (7892.8, 0.0895, 65.82, 269.87, 146.06, 241.41),
    210126084: (7792.1, 0.0002, 52.00, 205.90, 199.14, 233.38),
    210125165: (7792.1, 0.0000, 51.99, 203.44, 153.84, 150.43),
    210125943: (7792.2, 0.0002, 52.00, 249.56, 143.02, 271.01),
    210126083: (7792.1, 0.0002, 52.01, 251.12, 175.92, 271.89),
    100005: (7000.0, 0.001, 98.0, 355.0, 0.0, 0.0),
}
CATALOG = Elements.from_kepler(list(PAPER), EPOCH_US, *np.transpose(list(PAPER.values())))
VANGUARD = """1 00005U 58002B   00179.78495062  .00000023  00000-0  28098-4 0  4753
2 00005  34.2682 348.7242 1859667 331.7664  19.3264 10.82419157413667
"""
ORBIT = dict(
    zip(("a_km", "e", "i_deg", "raan_deg", "aop_deg", "m_deg"), PAPER[3803246], strict=True)
)


def read(*contents, catalog=CATALOG):
    texts = [text if isinstance(text, str | bytes) else json.dumps(text) for text in contents]
    files = [("list", text if isinstance(text, bytes) else text.encode()) for text in texts]
    return Whitelist.read(files, catalog)


@pytest.mark.parametrize(
    "content",
    [
        "3803246\n100005\n",
        "\ufeff# ours\r\n 3803246  # the first\r\n\r\nA0005",
        "3803246, 0100005,",
        'NORAD_CAT_ID,OBJECT_NAME\n3803246,One\nA0005,"Two, too"\n',
        "norad_id\n3803246\n100005\n3803246",
        [3803246, "A0005"],
        {"objects": [{"norad_id": 3803246, "comment": "ours"}, 100005]},
    ],
)
def test_numbers_take_their_elements_from_the_catalogue(content):
    whitelist = read(content)
    assert whitelist.elements.norad_id.tolist() == [3803246, 100005]
    assert whitelist.elements.inclination_deg.tolist() == [65.82, 98.0]
    assert (whitelist.boxes, whitelist.notes) == ((), ())


def test_files_of_each_kind_add_up():
    whitelist = read(VANGUARD, "5 100005 777", ORBIT | {"epoch": EPOCH}, {"max_a_km": 7500})
    assert whitelist.elements.norad_id.tolist() == [5, 1_000_000_001, 100005]
    missing, unnumbered, box = whitelist.notes
    assert missing.endswith("1 whitelisted number, for which nothing will be released: 777.")
    assert "1 orbit without a norad_id" in unnumbered
    assert "1 catalogue object." in box


@pytest.mark.parametrize("content", ["", " \n# nothing yet\n", "[]", "norad_id,name\n"])
def test_an_empty_whitelist_says_so(content):
    whitelist = read(content, catalog=None)
    assert (len(whitelist.elements), whitelist.boxes) == (0, ())
    assert whitelist.notes == ("The whitelist is empty, so nothing will be released.",)


def test_without_a_catalogue_it_says_what_cannot_be_known_and_refuses_numbers():
    assert "docked" in read(VANGUARD, catalog=None).notes[0]
    with pytest.raises(InputError, match="add --catalog"):
        read("25544", catalog=None)
    assert "Without other objects" in read(list(PAPER)).notes[0]


def test_it_names_whitelisted_objects_that_are_docked_to_others():
    twice = Elements.concat([CATALOG, Elements.from_kepler(7, EPOCH_US, *PAPER[100005])])
    (note,) = read("7", catalog=twice).notes
    assert "for 7, docked to objects that are not whitelisted, such as 100005" in note
    assert read("7 100005", catalog=twice).notes == ()


@pytest.mark.parametrize(
    "content",
    [
        "a_km,delta_a_km,e,delta_e,i_deg,delta_i_deg\n7792.1,10,0.0002,0.001,52,0.2",
        "a_min,a_max,max_e,Inclination [deg],i_tol,raan\n7782.1,7802.1,0.0012,52,0.2,",
        {"semiMajorAxis": [7782.1, 7802.1], "e": {"max": 0.0012}, "i": {"value": 52, "delta": 0.2}},
    ],
)
def test_the_papers_bounds_hold_its_look_alikes(content):
    whitelist = read(content)
    (box,) = whitelist.boxes
    assert box.is_mean
    assert np.allclose([box.bounds[0], box.bounds[2]], [(0, 7782.1, 7802.1), (2, 51.8, 52.2)])
    assert box.bounds[1][2] == pytest.approx(0.0012)
    assert "4 catalogue objects" in whitelist.notes[0]


@pytest.mark.parametrize("raan", [[350, 10], [-10, 10], {"value": 0, "delta": 10}])
def test_bounds_on_an_angle_wrap(raan):
    whitelist = read({"raan_deg": raan})
    assert "1 catalogue object." in whitelist.notes[0]
    sigmas = Kepler(*[2.0] * 6)
    margins = [
        whitelist.boxes[0].margin_sigmas(Kepler(7000, 0, 50, angle, 0, 0), sigmas)
        for angle in (354, 2, 14, 180)
    ]
    assert margins == [2, 4, -2, -85]


def test_a_natural_end_is_no_bound_and_nan_is_nowhere():
    (box,) = read({"e": 0.0002, "delta_e": 0.001}).boxes
    sigmas = Kepler(*[0.0001] * 6)
    assert box.margin_sigmas(Kepler(7000, 0, 50, 0, 0, 0), sigmas) == pytest.approx(12)
    assert not box.margin_sigmas(Kepler(*[np.nan] * 6), sigmas) >= 0


def test_six_elements_and_an_epoch_are_one_orbit():
    header = "Object ID [-],a [km],e [-],i [deg],RAAN [deg],AoP [deg],M [deg],epoch\n"
    elements = read(header + f"3803246,7892.8,0.0895,65.82,269.87,146.06,241.41,{EPOCH}").elements
    assert elements.row(0) == CATALOG.row(0)


def test_osculating_elements_give_their_own_state_at_the_epoch():
    entry = ORBIT | {"m_deg": 0, "epoch": EPOCH, "elements": "osculating"}
    state = read(entry).elements.propagate(EPOCH_US)[0, 0]
    perigee_km = 7892.8 * (1 - 0.0895)
    assert np.linalg.norm(state[:3]) == pytest.approx(perigee_km, abs=0.01)
    assert state[2] == pytest.approx(
        perigee_km * np.sin(np.radians(65.82)) * np.sin(np.radians(146.06)), abs=0.02
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("25544\n2554x", "line 2, '2554x' is not a catalogue number"),
        ("25544 ISS", "not a catalogue number"),
        ("all", "no known key"),
        ("norad_id,whitelisted\n5,false", "'whitelisted' is no catalogue number and no known key"),
        ("norad_id,name\n5", "has 1 cells"),
        ("max_a,max_a\n7000,8000", "same key twice"),
        ('{"max_a": 7000, "max_a": 8000}', "same key twice"),
        ({"max_a": 7000, "a_max_km": 8000}, "says again"),
        ({"max_a_km": 7000, "inclinaton": [50, 51]}, "no known key"),
        ({"a_km": 7000}, "not bounded"),
        ({"min_raan": 10}, "not bounded"),
        ({"a_km": [7100, 7000]}, "hold nothing"),
        ({"a_km": 7000, "delta_a": -1}, "hold nothing"),
        ({"max_a": 7000, "max_e": "nan"}, "give a number"),
        ({"a_km": [None, 7000]}, "give a number"),
        ({"max_a": 7000, "elements": "true"}, "mean or osculating"),
        ([{}], "names nothing"),
        ([True], "not a catalogue number"),
        ([-5], "not a catalogue number"),
        (ORBIT, "not bounded"),
        (ORBIT | {"epoch": "noon"}, "give a time"),
        (ORBIT | {"epoch": EPOCH, "delta_a": 10}, "one orbit"),
        (ORBIT | {"epoch": EPOCH, "a_km": 500}, "no Earth orbit"),
        (VANGUARD + VANGUARD.replace("34.2682", "34.2x82"), "cannot be read"),
        ("[1, 2", "cannot be read"),
        ("25544".encode("utf-16"), "UTF-8"),
    ],
)
def test_what_is_not_understood_is_refused(content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


WORDS = ("a", "max_e", "norad_id", "epoch", "objects", "min", "7000", "5", ",", "\n", '"', "#", " ")
WORDS += ("[", "]", "{", "}", ":", "null", "\r", "\0")


@given(st.lists(st.sampled_from(WORDS), max_size=12).map("".join))
def test_any_text_is_read_or_refused(text):
    try:
        whitelist = read(text)
    except InputError:
        return
    assert all(box.bounds for box in whitelist.boxes)
