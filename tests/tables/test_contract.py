import csv
import io
import json

import pytest

from tests.contract import DecoderContract
from tests.tables.decoding import decoder_for

NAMES = ["TERN", 'THE "OLD", GULL', "BJØRN", "TWO\nLINES", "", "A\\B", "=1+1", "X" * 70]
TIMES = ["2024-10-27T02:{:02}:00", "27/10/2024 02:{:02}:00", "27 Oct 2024 2:{:02} AM +0100"]
ROWS = [
    {
        "mmsi": [257000000 + n, f"{257000000 + n}.0", f"00{n}"][n % 3],
        "time": TIMES[n % 3].format(n % 60) if n % 5 else 1729990000 + n,
        "lat": 60 + n / 7,
        "lon": [-n / 8, f"{n:e}", None][n % 3],
        "name": NAMES[n % len(NAMES)],
        "imo": f"IMO{9000000 + n}",
        "status": ["Moored", 7, "n/a"][n % 3],
    }
    for n in range(150)
]


def as_csv(rows, **dialect):
    out = io.StringIO()
    writer = csv.DictWriter(out, rows[0], **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue()


def feed_of(text):
    return lambda: decoder_for(text.encode(), timezone="Europe/Oslo"), text.encode()


class TestCsv(DecoderContract):
    @pytest.fixture
    def feed(self):
        return feed_of("A title\n\n" + as_csv(ROWS) + "# the end")


class TestJoinedCsv(DecoderContract):
    @pytest.fixture
    def feed(self):
        turned = [dict(reversed(row.items())) for row in ROWS]
        return feed_of(as_csv(ROWS[:50], delimiter=";") + as_csv(turned, quoting=csv.QUOTE_ALL))


class TestCsvWithDateAndClock(DecoderContract):
    @pytest.fixture
    def feed(self):
        rows = [
            row | {"date": "27.10.2024", "time": f"2:{n % 60:02}"} for n, row in enumerate(ROWS)
        ]
        return feed_of(as_csv(rows, delimiter="\t"))


class TestJsonLines(DecoderContract):
    @pytest.fixture
    def feed(self):
        rows = [{"extra": {"lat": [1, "}"]}} | row for row in ROWS]
        return feed_of("\n".join(json.dumps(r, ensure_ascii=n % 2) for n, r in enumerate(rows)))
