"""Real servers on loopback, started once for each test process that asks for them."""

import os
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from deploy import kafka as apache

USER, PASSWORD = "wakeline", "hunter2-is-secret"


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    # Debian puts servers where an ordinary user's path does not look.
    return (
        shutil.which(name)
        or shutil.which(name, path="/usr/sbin")
        or unavailable(f"`{name}` is not on the path; .ci/run installs it")
    )


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """Self-signed, for 127.0.0.1."""
    folder = tmp_path_factory.mktemp("tls")
    request = (
        "req -x509 -newkey rsa:2048 -nodes -days 2 -keyout key.pem -out cert.pem "
        "-subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(
        [program("openssl"), *request.split()], cwd=folder, check=True, capture_output=True
    )
    files = SimpleNamespace(
        key=folder / "key.pem", cert=folder / "cert.pem", both=folder / "both.pem"
    )
    files.both.write_text(files.key.read_text() + files.cert.read_text())
    return files


@pytest.fixture(scope="session")
def kafka(tmp_path_factory, certificate):
    """One broker: open at `address`, and at `secure_address` to clients with `secure_settings`."""
    if reason := apache.missing():
        unavailable(reason)
    folder = tmp_path_factory.mktemp("kafka")
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": certificate.both,
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": (
            "org.apache.kafka.common.security.plain.PlainLoginModule required "
            f'user_{USER}="{PASSWORD}";'
        ),
    }
    with apache.Brokers(folder, settings=settings, listeners=["SASL_SSL"]) as brokers:
        brokers.secure_address = brokers.addresses["SASL_SSL"]
        brokers.secure_settings = {
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": str(certificate.cert),
            "sasl.mechanism": "PLAIN",
            "sasl.username": USER,
            "sasl.password": PASSWORD,
        }
        brokers.secure_file = folder / "client.properties"
        brokers.secure_file.write_text(
            "".join(f"{name}={value}\n" for name, value in brokers.secure_settings.items())
        )
        yield brokers
