"""Fetch Apache Kafka and run it on this machine, for trials and tests.

Needs Java 17 or later, and Maven the first time. Anyone who can reach the ports may use them.
"""

import argparse
import contextlib
import os
import random
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

VERSION = "4.1.1"
POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>wakeline</groupId><artifactId>kafka</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
START_LIMIT_S = 120
STARTED = b"Kafka Server started"
JAVA_OPTIONS = (
    "-Xms64m",
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
)
SETTINGS = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.num.partitions": 2,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    "group.initial.rebalance.delay.ms": 0,
    "broker.session.timeout.ms": 4000,
    "broker.heartbeat.interval.ms": 500,
    "num.network.threads": 2,
    "num.io.threads": 4,
    "log.cleaner.dedupe.buffer.size": 16 << 20,
}
# Only the parent holds the other end of standard input, so however the parent dies, the read ends
# and the child's process group is killed.
TETHER = 'exec 3<&0; (read -r _ <&3; kill -9 0) & exec "$@" </dev/null'


class KafkaError(Exception):
    pass


def missing() -> str | None:
    """What must be installed before brokers can start, as a sentence."""
    if not shutil.which("java"):
        return "Kafka needs Java 17 or later; install it, so that `java` is on the path."
    if not _jar_folder().is_dir() and not shutil.which("mvn"):
        return "Fetching Kafka needs Maven; install it, so that `mvn` is on the path."
    return None


def _jar_folder() -> Path:
    usual = Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
    return Path(os.environ.get("XDG_CACHE_HOME") or usual) / "wakeline-kafka" / VERSION


def fetch() -> Path:
    """The folder of Kafka's jars, downloaded on first use."""
    if reason := missing():
        raise KafkaError(reason)
    jars = _jar_folder()
    if not jars.is_dir():
        jars.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=jars.parent) as work:
            Path(work, "pom.xml").write_text(POM)
            command = ["mvn", "--quiet", "--batch-mode", COPY_JARS, "-DincludeScope=runtime"]
            done = subprocess.run(command, cwd=work, capture_output=True, text=True)
            if done.returncode:
                raise KafkaError(f"Maven could not fetch Kafka:\n{done.stdout}{done.stderr}")
            if not jars.is_dir():  # else another process was quicker
                with contextlib.suppress(OSError):
                    Path(work, "target", "dependency").rename(jars)
    return jars


def _is_free(host: str, port: int) -> bool:
    try:
        socket.create_server((host, port)).close()
    except OSError:
        return False
    return True


def free_ports(count: int, host: str = "127.0.0.1") -> list[int]:
    """Below the range of outgoing connections, which could take the port of a stopped server."""
    ports = []
    for port in random.SystemRandom().sample(range(20_000, 32_000), 1000):
        if _is_free(host, port):
            ports.append(port)
        if len(ports) == count:
            return ports
    raise KafkaError(f"No port is free on {host}; give an address of this machine.")


def tethered(command: Sequence[str], log: Path) -> subprocess.Popen[bytes]:
    """Start a program that cannot outlive this process, nor the call of `communicate`."""
    with log.open("wb") as output:
        return subprocess.Popen(
            ["sh", "-c", TETHER, "sh", *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )


class Brokers:
    """Brokers in KRaft mode that keep their data in `folder`, running inside a `with` block.

    `settings` are added to every broker's. `listeners` names further protocols to listen with,
    such as SASL_SSL; `addresses` says where.
    """

    def __init__(
        self,
        folder: str | Path,
        count: int = 1,
        host: str = "127.0.0.1",
        ports: Sequence[int] | None = None,
        settings: Mapping[str, object] | None = None,
        listeners: Sequence[str] = (),
    ) -> None:
        self.folder, self.count, self.host = Path(folder).resolve(), count, host
        self.settings = dict(settings or {})
        free = iter(free_ports(count * (2 + len(listeners)), host))
        self._controllers = [f"127.0.0.1:{next(free)}" for _ in range(count)]
        self.ports = list(ports or (next(free) for _ in range(count)))
        self._listeners = {"PLAINTEXT": [f"{host}:{port}" for port in self.ports]} | {
            name: [f"{host}:{next(free)}" for _ in range(count)] for name in listeners
        }
        self.addresses = {name: ",".join(each) for name, each in self._listeners.items()}
        self.address = self.addresses["PLAINTEXT"]
        self.processes: dict[int, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> "Brokers":
        if (before := len(list(self.folder.glob("broker-*")))) not in (0, self.count):
            raise KafkaError(
                f"{self.folder} holds the data of {before} broker(s); "
                "ask for as many, or give another folder."
            )
        try:
            self._format()
            self.start(*range(self.count))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for index in list(self.processes):
            self.kill(index)

    def start(self, *indices: int, wait: bool = True) -> None:
        """Start stopped brokers. None is ready until most of the cluster runs."""
        for index in indices:
            if index in self.processes or not _is_free(self.host, self.ports[index]):
                raise KafkaError(
                    f"Port {self.ports[index]} is in use; stop what listens there or give another."
                )
            self._spawn(index, "kafka.Kafka", self._configure(index))
        deadline = time.monotonic() + START_LIMIT_S
        for index in indices if wait else ():
            while STARTED not in self.log(index).read_bytes():
                if self.processes[index].poll() is not None or time.monotonic() > deadline:
                    raise self._failure(index)
                time.sleep(0.05)

    def kill(self, index: int) -> None:
        """As `kill -9` does. Broker `index` has the node id `index`."""
        process = self.processes.pop(index)
        process.kill()
        process.communicate()

    def stop(self, limit_s: float = 10) -> None:
        """Let the brokers close their files, so that the next start need not check them."""
        for process in self.processes.values():
            process.terminate()
        deadline = time.monotonic() + limit_s
        for process in self.processes.values():
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(0, deadline - time.monotonic()))
        self.__exit__()

    def log(self, index: int) -> Path:
        """What the broker has printed since its last start."""
        return self._home(index) / "broker.log"

    def _home(self, index: int) -> Path:
        return self.folder / f"broker-{index}"

    def _configure(self, index: int) -> str:
        copies = min(self.count, 3)
        listeners = ",".join(f"{name}://{each[index]}" for name, each in self._listeners.items())
        settings = SETTINGS | {
            "node.id": index,
            "log.dirs": self._home(index) / "data",
            "listeners": f"{listeners},CONTROLLER://{self._controllers[index]}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": ",".join(
                ["CONTROLLER:PLAINTEXT", *(f"{name}:{name}" for name in self._listeners)]
            ),
            "controller.quorum.voters": ",".join(
                f"{node}@{address}" for node, address in enumerate(self._controllers)
            ),
            "default.replication.factor": copies,
            "offsets.topic.replication.factor": copies,
            "transaction.state.log.replication.factor": copies,
            "min.insync.replicas": copies // 2 + 1,
            "transaction.state.log.min.isr": copies // 2 + 1,
        }
        text = "".join(f"{name}={value}\n" for name, value in (settings | self.settings).items())
        path = self._home(index) / "server.properties"
        path.parent.mkdir(parents=True, exist_ok=True)
        # Java reads the file as Latin-1, with \uXXXX escapes.
        path.write_bytes(text.replace("\\", "\\\\").encode("latin-1", "backslashreplace"))
        return str(path)

    def _format(self) -> None:
        new = [
            i for i in range(self.count) if not (self._home(i) / "data/meta.properties").exists()
        ]
        named = self.folder / "cluster-id"
        if not named.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            named.write_text(secrets.token_hex(11)[:-1] + "A")  # 16 bytes in base64
        for index in new:
            arguments = ("format", "-t", named.read_text(), "--config", self._configure(index))
            self._spawn(index, "kafka.tools.StorageTool", *arguments)
        for index in new:
            if self.processes[index].wait():
                raise self._failure(index)
            self.kill(index)

    def _spawn(self, index: int, *arguments: str) -> None:
        java = ["java", *JAVA_OPTIONS, "-cp", f"{fetch()}/*", *arguments]
        self.processes[index] = tethered(java, self.log(index))

    def _failure(self, index: int) -> KafkaError:
        said = self.log(index).read_text(errors="replace")
        if "UnsupportedClassVersionError" in said:
            return KafkaError("Kafka needs Java 17 or later, and `java` is older; install a newer.")
        return KafkaError(f"Broker {index} did not start; {self.log(index)} ends:\n{said[-2000:]}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--brokers", type=int, choices=(1, 3), default=1)
    parser.add_argument("--port", type=int, default=9092, help="the first broker's (default 9092)")
    parser.add_argument("--folder", help="for the data (default kafka-data/BROKERS)")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--fetch", action="store_true", help="only download")
    given = parser.parse_args()
    if not all("=" in setting for setting in given.set):
        parser.error("--set takes NAME=VALUE")
    if not 0 < given.port <= 65536 - given.brokers:
        parser.error("--port takes a number from 1 to 65535")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        fetch()
        if not given.fetch:
            folder = given.folder or f"kafka-data/{given.brokers}"
            ports = range(given.port, given.port + given.brokers)
            settings = dict(setting.split("=", 1) for setting in given.set)
            _serve(Brokers(folder, given.brokers, ports=ports, settings=settings))
    except KeyboardInterrupt:
        pass
    except (KafkaError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    return 0


def _serve(brokers: Brokers) -> None:
    with brokers:
        print(f"kafka://{brokers.address}", flush=True)
        print(f"Kafka {VERSION} keeps its data in {brokers.folder}. Ctrl-C stops.", file=sys.stderr)
        try:
            while any(process.poll() is None for process in brokers.processes.values()):
                time.sleep(0.5)
            raise KafkaError(f"Every broker has stopped; see {brokers.log(0)}.")
        finally:
            brokers.stop()


if __name__ == "__main__":
    sys.exit(main())
