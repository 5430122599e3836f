import re

import pyarrow as pa

from examples import picard


def test_six_elements_tell_the_look_alikes_apart_and_bounds_do_not(capsys):
    assert picard.main(["--others", "200", "--hours", "36"]) == 0
    printed = capsys.readouterr().out
    assert re.search(r"Whitelisted: .* of 2 objects", printed)
    assert re.search(r"Look-alikes: .* of 3 objects", printed)
    rows = re.findall(r"(six|bounds).* (yes|no) +([\d.]+)% +([\d.]+)% +(\d+) +(\d+)", printed)
    scores = {row[:2]: picard.Score(*map(float, row[2:])) for row in rows}
    for catalog in ("yes", "no"):
        assert scores["six", catalog].recall >= 99
        assert scores["six", catalog][1:] == (100, 0, 0)
    assert scores["bounds", "yes"].look_alikes == 3


def test_scores_count_detections_and_wrong_objects():
    truth = pa.table(
        {
            "tracklet_id": ["a", "b", "c", "d", "e", "f"],
            "norad_id": [3803246, 210126084, 210125165, 210125165, 7, 8],
            "detections": [30, 10, 20, 20, 20, 20],
        }
    )
    assert picard.score(truth, {"a": 30, "c": 20, "d": 5, "e": 5}) == (0.75, 0.5, 1, 1)


def test_a_folder_that_holds_something_is_left_alone(tmp_path, capsys):
    (tmp_path / "sensor.json").write_text("mine")
    assert picard.main(["--keep", str(tmp_path)]) == 2
    assert "not empty" in capsys.readouterr().err
    assert (tmp_path / "sensor.json").read_text() == "mine"
