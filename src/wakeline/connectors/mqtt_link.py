"""Where an MQTT broker is, and a client that keeps connecting to it."""

import os
import ssl
import sys
import threading
from collections.abc import Callable, Collection
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.properties import Properties

from wakeline.connectors.outage import Outage
from wakeline.errors import InputError

USER_VARIABLE, PASSWORD_VARIABLE = "WAKELINE_MQTT_USER", "WAKELINE_MQTT_PASSWORD"
_PORTS = {"mqtt": 1883, "mqtts": 8883}
_TLS_FILES = ("ca", "cert", "key")
_KEEP_ALIVE_S, _LAST_RETRY_S = 30, 8
_SIGN_IN = f"check the user and password in the address, or in ${PASSWORD_VARIABLE}"
# By the reason codes of MQTT 5.0, section 3.2.2.2. Others may pass.
_CURES = {
    0x84: "use a broker that speaks MQTT 5",
    0x85: "give another client_id",
    0x86: _SIGN_IN,
    0x87: _SIGN_IN,
    0x8A: "ask its owner",
    0x8C: _SIGN_IN,
}


class MqttLink(Outage):
    """mqtt[s]://[USER[:PASSWORD]@]HOST[:PORT]/TOPIC[?OPTION=VALUE&...]"""

    def __init__(self, url: str, say: Callable[[str], None], options: Collection[str] = ()) -> None:
        try:
            parts = urlsplit(url, allow_fragments=False)  # a # is a wildcard
            self._host, self._port = parts.hostname or "", parts.port or _PORTS[parts.scheme]
            self.topic = unquote(parts.path[1:], errors="strict")
            is_sound = self._host.encode("idna") and self.topic and "\0" not in self.topic
        except ValueError:
            is_sound = False
        if not is_sound or "@" in parts.path + parts.query:
            # The address is not repeated, as it may hold a password.
            raise InputError(
                "That is no MQTT address; write mqtt://HOST:PORT/TOPIC, with any / ? or @ in a "
                "password as %2F, %3F or %40."
            )
        self._user = unquote(parts.username or "") or os.environ.get(USER_VARIABLE)
        self._password = unquote(parts.password or "") or os.environ.get(PASSWORD_VARIABLE)
        host = f"[{self._host}]" if ":" in self._host else self._host
        name = f"{parts.scheme}://{host}:{self._port}/{self.topic}"
        super().__init__(name, say, [self._password or ""])
        self.options = dict(parse_qsl(parts.query.replace("+", "%2B"), keep_blank_values=True))
        known = [*options, *_TLS_FILES * (parts.scheme == "mqtts")]
        if unknown := self.options.keys() - set(known):
            raise InputError(f"{name} takes no {min(unknown)}; leave it out.")
        self._tls = self._tls_context() if parts.scheme == "mqtts" else None
        self.answered = threading.Event()
        """Set once the first attempt to connect has come to something."""
        self._client: Client | None = None

    def client(self, client_id: str, on_connect: Callable[[bool, Any], None]) -> Client:
        """`on_connect` gets whether the broker still had the session, and its properties."""
        client = self._client = Client(
            CallbackAPIVersion.VERSION2, client_id, protocol=MQTTv5, manual_ack=True
        )
        client.username_pw_set(self._user, self._password if self._user else None)
        client.reconnect_delay_set(1, _LAST_RETRY_S)
        client.max_inflight_messages_set(0)  # a sender keeps to the broker's limit by itself
        if self._tls:
            client.tls_set_context(self._tls)

        def connected(_: Client, __: Any, flags: Any, reason: Any, properties: Any) -> None:
            if reason.value in _CURES:
                self.refuse(str(reason), _CURES[reason.value])
            elif reason.is_failure:
                self.begin(str(reason))
            else:
                self.end()
                on_connect(flags.session_present, properties)
            self.answered.set()

        client.on_connect, client.on_connect_fail = connected, self._unreached
        client.on_disconnect = self._disconnected
        return client

    def connect(self, resume: bool, properties: Properties | None = None) -> None:
        assert self._client
        self._client.connect_async(
            self._host, self._port, _KEEP_ALIVE_S, clean_start=not resume, properties=properties
        )
        self._client.loop_start()

    def close(self) -> None:
        if client := self._client:
            client.on_disconnect = None
            client.disconnect()
            client.loop_stop()

    def _tls_context(self) -> ssl.SSLContext:
        ca, cert, key = map(self.options.get, _TLS_FILES)
        try:
            context = ssl.create_default_context(cafile=ca)
            if cert:
                context.load_cert_chain(cert, key, password="")
        except OSError as error:
            raise self.refuse(str(error), "check the files in ca, cert and key") from None
        return context

    def _unreached(self, *_: Any) -> None:
        error = sys.exception()  # paho calls this while it handles the error, but does not pass it
        if isinstance(error, ssl.SSLCertVerificationError):
            self.refuse(error.verify_message, "name the certificate that signed it with ?ca=FILE")
        else:
            self.begin(getattr(error, "strerror", None) or str(error))
        self.answered.set()

    def _disconnected(self, _: Client, __: Any, flags: Any, reason: Any, ___: Any) -> None:
        self.begin(str(reason) if flags.is_disconnect_packet_from_server else "connection lost")
        self.answered.set()
