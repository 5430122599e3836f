"""Air sources through the real runtime, and through `convert`."""

import socket

import pytest

from tests.air.decoding import utc
from tests.air.test_formats import SBS, SO6
from tests.air.test_mode_s import EVEN, ODD, beast
from tests.stores import eventually, lines_read, one, running, saved
from wakeline.air.simulate import Simulation
from wakeline.api.convert import decode


def test_receivers_send_over_tcp_while_plans_arrive_in_a_folder(store, tmp_path):
    simulation = Simulation(3, 0.05, 1, utc("2025-03-01"), at_once=True)
    sbs, frames = b"".join(simulation.reports()), beast([EVEN, ODD, EVEN])
    (folder := tmp_path / "plans").mkdir()
    with running(store, "tcp-listen://127.0.0.1:0", pipeline="air", flights=folder) as run:
        address = ("127.0.0.1", run.port())
        with socket.create_connection(address) as link:
            link.sendall(frames)
            eventually(lambda: lines_read(store) == 3)  # with no line ending, and the link open
        saved(folder / "today", b"".join(simulation.plans()))
        eventually(lambda: "Now using the new --flights." in run.said)
        with socket.create_connection(address) as link:
            link.sendall(sbs)
        eventually(lambda: lines_read(store) == 3 + 3 * 36)
    placed = "SELECT count(*), countif(time_from_arrival) FROM air.reports WHERE lat > 0"
    assert one(store, placed) == (1 + 3 * 36, 1)
    flown = store.sql("SELECT destination FROM air.flights WHERE callsign > '' ORDER BY aircraft")
    assert flown["destination"].to_pylist() == simulation.flights.destinations


@pytest.mark.parametrize(
    ("text", "column", "value"),
    [
        (SBS, "aircraft", "3946e4"),
        (SO6, "origin", "EHAM"),
        ("time,callsign,lat,lon,altitude\n1717164000,KLM1,52,4,900\n", "altitude_ft", 900),
        ("time,callsign,lat,lon\n1717164000,LAXY,52,4\n", "vessel", "LAXY"),
        ("time,mmsi,callsign,lat,lon,altitude\n1717164000,257000000,A,52,4,0\n", "mmsi", 257000000),
    ],
    ids=["sbs", "so6", "aircraft", "ships by call sign", "ships by mmsi"],
)
def test_convert_tells_aircraft_from_ships(tmp_path, text, column, value):
    rows = decode([saved(tmp_path / "file", text.encode())]).read_all()
    assert (rows[column][0].as_py(), rows["line"][0].as_py() in (1, 2)) == (value, True)
