"""The window in PyFlink, exactly once: JAR MODE BROKER SOURCE SINK FOLDER.

MODE is `python`, or `sql`, in which no row meets Python.
"""

import os
import sys
import sysconfig
from pathlib import Path

from pyflink.common import Configuration, Row, Types
from pyflink.datastream import KeyedProcessFunction, StreamExecutionEnvironment
from pyflink.datastream.state import ValueStateDescriptor
from pyflink.table import StreamTableEnvironment

from benchmarks.cluster.window import COMMIT_S, EARTH_RADIUS_M, LEAST_CHORD_M, POSITIONS, slide

_MEASURED = Types.ROW_NAMED(
    ["number", "vessel", "ratio"], [Types.LONG(), Types.STRING(), Types.DOUBLE()]
)
_DISTANCE_M = f"""2 * {EARTH_RADIUS_M} * ASIN(SQRT(
    POWER(SIN((y - {{0}}_y) / 2), 2) + COS(y) * COS({{0}}_y) * POWER(SIN((x - {{0}}_x) / 2), 2)))"""
_SQL = f"""
    SELECT number, vessel, COALESCE(SUM({_DISTANCE_M.format("last")}) OVER legs, 0)
                           / GREATEST({LEAST_CHORD_M}, {_DISTANCE_M.format("first")})
    FROM (
        SELECT number, vessel, arrival, y, x, LAG(y) OVER w AS last_y, LAG(x) OVER w AS last_x,
               COALESCE(LAG(y, {POSITIONS - 1}) OVER w, FIRST_VALUE(y) OVER w) AS first_y,
               COALESCE(LAG(x, {POSITIONS - 1}) OVER w, FIRST_VALUE(x) OVER w) AS first_x
        FROM (SELECT *, RADIANS(lat) AS y, RADIANS(lon) AS x, PROCTIME() AS arrival FROM positions)
        WINDOW w AS (PARTITION BY vessel ORDER BY arrival)
    )
    WINDOW legs AS (PARTITION BY vessel ORDER BY arrival ROWS {POSITIONS - 2} PRECEDING)"""


class Measure(KeyedProcessFunction):
    def open(self, context):
        self._window = context.get_state(ValueStateDescriptor("w", Types.PICKLED_BYTE_ARRAY()))

    def process_element(self, row, _):
        window, ratio = slide(self._window.value(), row[2], row[3])
        self._window.update(window)
        yield Row(row[0], row[1], ratio)


def main(jar, mode, broker, source, sink, folder):
    # The JVM's own interpreter does not see this environment's packages.
    os.environ["PYTHONPATH"] += os.pathsep + sysconfig.get_path("purelib")
    settings = {
        "parallelism.default": 1,
        "pipeline.object-reuse": "true",
        "execution.checkpointing.interval": f"{COMMIT_S} s",
        "execution.checkpointing.dir": Path(folder).as_uri(),
        "io.tmp.dirs": folder,
        "restart-strategy.type": "none",
        "python.executable": sys.executable,
        "python.execution-mode": "thread",  # in the JVM, which is faster than the default
    }
    configuration = Configuration()
    for name, value in settings.items():
        configuration.set_string(name, str(value))
    environment = StreamExecutionEnvironment.get_execution_environment(configuration)
    environment.add_jars(Path(jar).as_uri())
    tables = StreamTableEnvironment.create(environment)
    kafka = f"""'connector' = 'kafka', 'properties.bootstrap.servers' = '{broker}',
                'value.format' = 'json'"""
    tables.execute_sql(f"""
        CREATE TABLE positions (number BIGINT, vessel STRING, lat DOUBLE, lon DOUBLE) WITH (
            {kafka}, 'topic' = '{source}', 'properties.group.id' = '{source}',
            'scan.startup.mode' = 'earliest-offset', 'properties.isolation.level' = 'read_committed'
        )""")
    tables.execute_sql(f"""
        CREATE TABLE ratios (number BIGINT, vessel STRING, ratio DOUBLE) WITH (
            {kafka}, 'topic' = '{sink}', 'key.format' = 'raw', 'key.fields' = 'vessel',
            'sink.delivery-guarantee' = 'exactly-once', 'sink.transactional-id-prefix' = '{sink}',
            'properties.transaction.timeout.ms' = '600000', 'properties.linger.ms' = '100'
        )""")
    if mode == "sql":
        ratios = tables.sql_query(_SQL)
    else:
        rows = tables.to_data_stream(tables.from_path("positions"))
        by_vessel = rows.key_by(lambda row: row[1], Types.STRING())
        ratios = tables.from_data_stream(by_vessel.process(Measure(), _MEASURED))
    ratios.execute_insert("ratios").wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
