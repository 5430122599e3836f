"""The accuracy targets, on real tracks that people have labelled."""

from benchmarks.accuracy import mean_balanced_accuracy, score


def test_with_gear_known(sea_data):
    assert mean_balanced_accuracy(score(sea_data / "labelled", gear_known=True), "all") >= 0.90


def test_with_gear_unknown(sea_data):
    scores = score(sea_data / "labelled", gear_known=False)
    assert mean_balanced_accuracy(scores, "all") >= 0.78
    for group in ("nonfishing_nyharbor", "nonfishing_ocean"):
        for side in ("tuning", "held out"):
            assert scores[group, side]["false_alarms"] <= 0.02
