"""Sentences from a file to decoded messages, each library in its own fastest way."""

import time
from contextlib import suppress
from functools import cache

import ais
import aiscat
from marlin.ais import AisParser
from pyais.exceptions import AISBaseException
from pyais.stream import IterMessages

from benchmarks.work import traffic
from wakeline.connectors.files import InputFile
from wakeline.core.decoder import Sample
from wakeline.sea.formats.nmea import NmeaDecoder

_ROUNDS = 3


def _blocks(path):
    with path.open("rb") as file:
        yield from iter(lambda: file.read(16_384), b"")


def wakeline(path):
    file = InputFile(path.name, path)
    decoder = NmeaDecoder(Sample(file.name, file.lines, {}))
    return sum(len(decoder.decode(lines).rows) for lines in file.lines())


def marlin_py(path):
    parser, count = AisParser.streaming(), 0
    for block in _blocks(path):
        parser.feed(block)
        for _ in parser:
            count += 1
    return count


def ais_catcher(path):
    return sum(1 for _ in aiscat.iter_decode(_blocks(path)))


def libais(path):
    """It takes bare payloads, so it is spared checksums and tag blocks."""
    payload, count = "", 0
    with path.open() as file:
        for line in file:
            _, total, number, _, _, part, fill = line[line.find("!") :].split(",")
            payload += part
            if number == total:
                with suppress(ais.DecodeError):
                    ais.decode(payload, int(fill[0]))
                    count += 1
                payload = ""
    return count


def pyais(path):
    count = 0
    with path.open("rb") as file:
        for message in IterMessages(file):
            with suppress(AISBaseException):
                message.decode()
                count += 1
    return count


@cache
def sentences():
    with traffic().open("rb") as file:
        return sum(1 for _ in file)


def _timed(decode):
    started = time.process_time()
    messages = decode(traffic())
    return sentences() / (time.process_time() - started), messages


@cache
def pyais_rate():
    return _timed(pyais)[0]


def main():
    wakeline(traffic(hours=1, vessels=10))
    decoders = {
        "wakeline": wakeline,
        "marlin-py": marlin_py,
        "aiscat": ais_catcher,
        "libais": libais,
    }
    rounds = [{name: _timed(decode) for name, decode in decoders.items()} for _ in range(_ROUNDS)]
    best = {name: max(results[name] for results in rounds) for name in decoders}
    print(f"{sentences():,} sentences; the best of {_ROUNDS} rounds")
    for name, (rate, messages) in best.items():
        print(f"{name:<10} {rate:>10,.0f} per CPU-second, {messages:,} messages")
    print(f"{'pyais':<10} {pyais_rate():>10,.0f} per CPU-second")
    ours = best.pop("wakeline")[0]
    print(f"{ours / max(best.values())[0]:.1f} times the fastest peer")
