"""The commands that write other formats."""

from pathlib import Path
from typing import Any

import click

import wakeline
from wakeline.cli import shared
from wakeline.errors import InputError

_FORMATS = (*shared.FORMATS, "tdm")


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option(
    "--to", type=click.Choice(_FORMATS, case_sensitive=False),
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
    """Decode files into rows, one per message, report or detection, with no store.

    \b
    wakeline convert feed.nm4 --to parquet -o messages.parquet
    """
    from wakeline.api.convert import decode
    from wakeline.cli.progress import Bar
    from wakeline.tables.writer import write

    if output and output.resolve() in (Path(file).resolve() for file in files):
        raise InputError(f"{output} is also an input; write to another file.")
    to = to or shared.format_for(output, "csv", _FORMATS)
    rows = decode(files, progress=Bar(), **options)
    with shared.opened(output, to) as out:
        if to == "tdm":
            from wakeline.api.export import write_tdm

            write_tdm(rows, out)
        else:
            write(rows, to, out)


@click.command()
@click.argument("id")
@click.option("--to", type=click.Choice(["opm", "tle"], case_sensitive=False), default="opm")
@shared.output_option
@shared.store_option
def export(id: str, to: str, output: Path | None, store: str | None) -> None:
    """Write a row of space.orbits as a CCSDS OPM or a TLE.

    \b
    wakeline export space.orbits/0/42 --to tle
    """
    text = wakeline.open(store).export(id, to)
    with shared.opened(output) as out:
        out.write(text.encode())


COMMANDS = (convert, export)
