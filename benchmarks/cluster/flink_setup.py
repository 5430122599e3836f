"""PyFlink needs older pyarrow and numpy than Wakeline, so it has an environment of its own."""

import subprocess
import sys

import platformdirs

FLINK, CONNECTOR = "2.2.1", "5.0.0-2.2"  # the newest Flink that has a Kafka connector
_COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy"


def flink():
    """Its Python and the Kafka connector's jar, which are fetched on first use."""
    home = platformdirs.user_cache_path("wakeline-flink") / FLINK
    python, jar = home / "bin/python", home / f"flink-sql-connector-kafka-{CONNECTOR}.jar"
    if not jar.exists():  # it comes last
        print(f"Installing PyFlink {FLINK} in {home}")
        artifact = f"-Dartifact=org.apache.flink:flink-sql-connector-kafka:{CONNECTOR}"
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        for command in (
            [python, "-m", "pip", "install", "--quiet", f"apache-flink=={FLINK}"],
            ["mvn", "--quiet", "--batch-mode", _COPY, artifact, f"-DoutputDirectory={home}"],
        ):
            subprocess.run(command, cwd=home, check=True)
    return python, jar
