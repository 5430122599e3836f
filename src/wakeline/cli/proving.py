"""The commands that prove: verify, bundle and keygen."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wakeline.cli import shared
from wakeline.errors import CheckError, InputError

if TYPE_CHECKING:
    from wakeline.api.store import Store

_FILE = click.Path(dir_okay=False, path_type=Path)
_key_option = click.option(
    "--key", type=_FILE,
    help="The private key to sign with. Default: $WAKELINE_KEY, else your own, made on first use.",
)  # fmt: skip


@click.command()
@click.argument("file", required=False, type=_FILE)
@click.option("--head", type=_FILE, help="Also check the store against this signed head.")
@click.option("--public-key", type=_FILE, help="The only key whose signature is trusted.")
@click.option("--sign", type=_FILE, help="If all is well, write a signed head to this file.")
@_key_option
@click.option("--format", type=click.Choice(["text", "json"]), default="text", show_default=True)
@shared.reads_store
def verify(
    file: Path | None, head: Path | None, public_key: Path | None, sign: Path | None,
    key: Path | None, format: str, store: "Store",
) -> None:  # fmt: skip
    """Check the store against its ledger, or check and replay the bundle FILE with no store.

    \b
    wakeline verify --sign monday.head
    wakeline verify --head monday.head --public-key signing.key.pub
    wakeline verify event.zip --public-key signing.key.pub
    """
    from wakeline.core.words import counted
    from wakeline.tables.writer import printable

    if file and (head or sign or key):
        raise InputError("--head, --sign and --key are for a store; leave them out with a bundle.")
    if key and not sign:
        raise InputError("--key signs a head; add --sign FILE, or check with --public-key.")
    if file:
        from wakeline.api.bundles import verify_bundle

        verdict = verify_bundle(file, public_key)
    else:
        verdict = store.verify(head=head, public_key=public_key, sign=sign, key=key)
    lines = [json.dumps(verdict.to_dict())] if format == "json" else map(printable, verdict.lines())
    shared.show("".join(line + "\n" for line in lines))
    if not verdict.ok:
        cure = "ask its sender for another" if file else "restore what is named from a backup"
        found = counted(len(verdict.problems), "problem")
        raise CheckError(f"The check of {file or store.folder} found {found}; {cure}.")


@click.command()
@click.argument("id")
@click.option("-o", "--output", type=_FILE, required=True, help="The ZIP file to write.")
@_key_option
@click.option(
    "--full-proofs", is_flag=True,
    help="Add whole blocks of the ledger, which hold unrelated and withheld rows too.",
)  # fmt: skip
@shared.reads_store
def bundle(id: str, output: Path, key: Path | None, full_proofs: bool, store: "Store") -> None:
    """Write a finding and all that it rests on to one signed file, with a report inside.

    \b
    wakeline bundle sea.events/0/42 -o event.zip
    """
    for note in store.bundle(id, output, key=key, full_proofs=full_proofs):
        click.echo(note, err=True)


@click.command()
@click.argument("file", required=False, type=_FILE)
def keygen(file: Path | None) -> None:
    """Make an Ed25519 key in FILE, and its public half in FILE.pub.

    It is encrypted if $WAKELINE_KEY_PASSPHRASE is set.
    """
    from wakeline.api.proving import make_key

    private, public = make_key(file)
    shared.show(f"Keep {private} secret, and give {public} to those who check.\n")


COMMANDS = (verify, bundle, keygen)
