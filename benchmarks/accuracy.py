"""Scores apparent fishing on labelled tracks, through the whole pipeline.

python benchmarks/accuracy.py FOLDER [NAME=VALUE]...

FOLDER holds *.csv.gz files with the columns vessel, gear, time, lat, lon, sog, cog and is_fishing.
Files named nonfishing_* hold vessels that never fish.
"""

import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from statistics import mean

import duckdb
import pyarrow as pa

import wakeline

AVERAGED = ("longline", "trawl", "dredge", "pots", "creel")
SIDES = ("tuning", "held out", "all")

# In each group, sorted by id, the second vessel of every three is held out.
LABELLED = """
    CREATE TABLE labelled AS
    SELECT 'v' || dense_rank() OVER (ORDER BY md5(vessel)) AS alias, *,
           if(filename LIKE '%/nonfishing%', split_part(parse_filename(filename), '.', 1), gear)
               AS "group",
           dense_rank() OVER (PARTITION BY "group" ORDER BY vessel) AS place,
           if(place % 3 = 2, 'held out', 'tuning') AS side
    FROM read_csv(?, all_varchar = true, filename = true)
"""

# A position that the pipeline dropped takes the verdict of another at the same time, if any.
SCORES = """
    WITH verdict AS (SELECT vessel, time, bool_or(fishing) AS fishing FROM activity GROUP BY ALL),
    judged AS (
        SELECT "group", side, labelled.vessel, is_fishing::DOUBLE > 0.5 AS truth,
               coalesce(fishing, false) AS flagged
        FROM labelled LEFT JOIN verdict
            ON verdict.vessel = alias AND verdict.time = labelled.time::TIMESTAMPTZ
    )
    SELECT "group", coalesce(side, 'all') AS side, count(DISTINCT vessel) AS vessels,
           avg(flagged::INT) FILTER (NOT truth) AS false_alarms,
           (avg(flagged::INT) FILTER (truth) + 1 - false_alarms) / 2 AS balanced_accuracy,
           2 * count_if(flagged AND truth) / (count_if(flagged) + nullif(count_if(truth), 0)) AS f1
    FROM judged GROUP BY GROUPING SETS (("group", side), ("group"))
"""

Scores = dict[tuple[str, str], dict]
"""By group (a gear, or a non-fishing file) and side."""


def score(folder: Path, gear_known: bool, settings: Mapping[str, str] | None = None) -> Scores:
    """The pipeline sees no label and no real vessel id, and the gear only if it is known."""
    with duckdb.connect() as database, tempfile.TemporaryDirectory() as scratch:
        database.execute(LABELLED, [str(folder / "*.csv.gz")])
        tracks = str(Path(scratch, "tracks.csv"))
        columns = "alias AS vessel, time, lat, lon, sog, cog" + ", gear" * gear_known
        database.sql(f"SELECT {columns} FROM labelled ORDER BY ALL").write_csv(tracks)
        store = wakeline.open(Path(scratch, "store"))
        store.run("sea", tracks, settings=dict(settings or {}))
        database.register("activity", store.sql("SELECT vessel, time, fishing FROM sea.activity"))
        rows = pa.table(database.sql(SCORES)).to_pylist()
    return {(row["group"], row["side"]): row for row in rows}


def mean_balanced_accuracy(scores: Scores, side: str) -> float:
    return mean(scores[gear, side]["balanced_accuracy"] for gear in AVERAGED)


def _cell(row: Mapping | None) -> str:
    if row is None:
        return ""
    accuracy, f1 = (
        f"{row[name]:.3f}" if row[name] else "-" for name in ("balanced_accuracy", "f1")
    )
    return f"{row['vessels']:>7} {accuracy:>5} {f1:>5} {row['false_alarms']:>6.2%}"


def _line(title: str, cells: list[str]) -> None:
    print(f"{title:<22}" + "".join(f"{cell:<30}" for cell in cells).rstrip())


def main(folder: str, *assignments: str) -> None:
    settings = dict(assignment.split("=", 1) for assignment in assignments)
    for gear_known in (True, False):
        scores = score(Path(folder), gear_known, settings)
        _line("Gear known" if gear_known else "Gear unknown", list(SIDES))
        _line("", ["vessels    BA    F1  false"] * len(SIDES))
        _line("mean of five", [f"{mean_balanced_accuracy(scores, side):>13.3f}" for side in SIDES])
        for group in [*AVERAGED, *sorted({group for group, _ in scores} - set(AVERAGED))]:
            _line(group, [_cell(scores.get((group, side))) for side in SIDES])
        print()


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
