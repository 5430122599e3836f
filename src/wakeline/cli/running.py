"""The commands that take input in, or make some."""

import shlex
import signal
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

import wakeline
from wakeline.cli import shared
from wakeline.errors import InputError


@click.group()
def run() -> None:
    """Run a pipeline on files or live feeds."""


@run.command("sea")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("--zones", metavar="FILE", multiple=True, help="Areas to watch, as GeoJSON.")
@shared.set_option
@shared.timezone_option
@shared.input_format_option
@click.option("--bbox", metavar="W,S,E,N", help="Keep only positions in this box.")
@click.option("--from", "start", metavar="TIME", help="Keep only rows from this time on.")
@click.option("--until", metavar="TIME", help="Keep only rows before this time.")
@click.option("--speed", type=float, metavar="N", help="Play files at N times their own pace.")
@click.option("--redo", is_flag=True, help="Load files again, superseding their findings.")
@click.option(
    "--timeout", "timeout_s", type=float, default=60.0, metavar="SECONDS", show_default=True,
    help="Reconnect to a TCP feed that is silent for this long.",
)  # fmt: skip
@click.option(
    "--live/--not-live", default=None,
    help="Whether a pipe carries a feed or a file. Default: told from its pace.",
)  # fmt: skip
@click.option("--compact/--no-compact", default=True, help="Move history to Parquet as it runs.")
@shared.store_option
def run_sea(sources: tuple[str, ...], store: str | None, **options: Any) -> int:
    """Find apparent fishing and zone visits in AIS.

    \b
    A SOURCE is a file (plain, gzip, zstd or zip), a folder, - for standard input,
    tcp://HOST:PORT, tcp-listen://HOST:PORT or udp://HOST:PORT. Ctrl-C stops cleanly.

    \b
    wakeline run sea feed.nm4.gz --zones reserves.geojson
    """
    from wakeline.api.run import stop_on
    from wakeline.cli.progress import Bar

    opened = wakeline.open(store)
    with closing(Bar()) as bar, stop_on(signal.SIGINT, signal.SIGTERM) as stop:
        report = opened.run("sea", sources, progress=bar, stop=stop, **options)
    summary = opened.summary(report)
    if store and (hint := "wakeline trace ") in summary:
        summary = summary.replace(hint, f"{hint}--store {shlex.quote(store)} ")
    shared.show(summary)
    return 130 if report.interrupted and not options["speed"] else 0


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option(
    "--to", type=click.Choice(shared.FORMATS, case_sensitive=False),
    help="Default: by the output's name, else csv.",
)  # fmt: skip
@shared.output_option
@shared.set_option
@shared.timezone_option
@shared.input_format_option
@shared.store_option
def convert(
    files: tuple[str, ...], to: str | None, output: Path | None, store: str | None, **options: Any
) -> None:
    """Decode files into rows, one per message, before any cleaning. Needs no store.

    \b
    wakeline convert feed.nm4 --to parquet -o messages.parquet
    """
    from wakeline.api.convert import decode
    from wakeline.cli.progress import Bar
    from wakeline.tables.writer import write

    if output and output.resolve() in (Path(file).resolve() for file in files):
        raise InputError(f"{output} is also an input; write to another file.")
    to, rows = to or shared.format_for(output, "csv"), decode(files, progress=Bar(), **options)
    with shared.opened(output, to) as out:
        write(rows, to, out)


@click.group()
def simulate() -> None:
    """Make simulated input."""


@simulate.command("sea")
@click.option("--vessels", default=60, show_default=True)
@click.option("--hours", default=6.0, show_default=True)
@click.option("--seed", default=1, type=click.IntRange(0, 2**32), show_default=True)
@click.option("--start", metavar="TIME", default="2025-03-01", show_default=True)
@click.option("--layout", default="nmea", show_default=True, help="nmea, noaa or dma.")
@click.option("--shuffle", is_flag=True, help="Write a table's rows out of order.")
@click.option(
    "--zones", type=click.Path(dir_okay=False, path_type=Path),
    help="Also write the simulated reserves to this GeoJSON file.",
)  # fmt: skip
@shared.output_option
@shared.store_option
def simulate_sea(
    start: str, zones: Path | None, output: Path | None, store: str | None, **options: Any
) -> None:
    """Write AIS of traffic off Norway. The same options give the same bytes.

    \b
    wakeline simulate sea -o traffic.nm4 --zones reserves.geojson
    """
    from wakeline.api.options import time_us
    from wakeline.sea import simulate

    blocks = simulate.simulate(start=datetime.fromtimestamp(time_us(start) / 1e6, UTC), **options)
    if zones:
        with shared.opened(zones) as out:
            out.write(simulate.zones_geojson().encode())
    with shared.opened(output) as out:
        out.writelines(blocks)


@click.command()
@click.option(
    "--keep", metavar="PERIOD",
    help="From now on, delete rows older than this, like 30d or 12h; forever undoes it.",
)  # fmt: skip
@shared.store_option
def compact(keep: str | None, store: str | None) -> None:
    """Move recent rows to Parquet, and set how long rows are kept."""
    wakeline.open(store).compact(keep)


COMMANDS = (run, convert, simulate, compact)
