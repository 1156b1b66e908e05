"""Where the broker is, and the topics on it."""

import ipaddress
import re
from dataclasses import dataclass
from typing import NamedTuple, Self
from urllib.parse import urlsplit

TLS_PORT, PLAIN_PORT = 8883, 1883


class Broker(NamedTuple):
    host: str
    port: int
    tls: bool

    @classmethod
    def parse(cls, text: str) -> Self:
        """HOST, HOST:PORT or mqtts://HOST:PORT. mqtt:// turns TLS off, on loopback only."""
        wanted = f"'{text}' is not a broker address. Write HOST, HOST:PORT or [IPV6]:PORT"
        try:
            url = urlsplit(text if "://" in text else f"mqtts://{text}")
            host, port = url.hostname or "", url.port
        except ValueError as error:
            raise ValueError(wanted) from error
        if url.scheme not in ("mqtt", "mqtts") or url.path.strip("/") or url.username:
            raise ValueError(wanted)
        if not re.fullmatch(r"[0-9a-f:.]+|[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*", host):
            raise ValueError(wanted)
        tls = url.scheme == "mqtts"
        if not tls and not is_loopback(host):
            raise ValueError(
                f"'{text}' would send messages in the clear, which is allowed only for a loopback "
                "address"
            )
        return cls(host, port or (TLS_PORT if tls else PLAIN_PORT), tls)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.tls else 'mqtt'}://{host}:{self.port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class Topics:
    """Topics only route. Nothing is believed for the topic that it came on."""

    fleet: str

    def _topic(self, path: str) -> str:
        return f"edgedetect/{self.fleet}/{path}"

    def sent_by(self, name: str) -> str:
        return self._topic(f"from/{name}")

    def sent_to(self, name: str) -> str:
        return self._topic(f"to/{name}")

    @property
    def everyone(self) -> str:
        return self._topic("all")

    def order(self, kind: str) -> str:
        """The operator's "roster" and "model"."""
        return self._topic(f"orders/{kind}")

    def labels(self, name: str) -> str:
        return self._topic(f"labels/{name}")

    def access_list(self) -> str:
        """For Mosquitto's `acl_file`. Its `pattern` lines hold for every user."""
        return (
            f"pattern write {self.sent_by('%u')}\n"
            f"pattern read {self.sent_to('%u')}\n"
            f"pattern read {self.labels('%u')}\n"
            f"pattern read {self.everyone}\n"
            f"pattern read {self.order('+')}\n"
            "\nuser aggregator\n"
            f"topic read {self.sent_by('+')}\n"
            f"topic write {self.sent_to('+')}\n"
            f"topic write {self.everyone}\n"
            "\nuser operator\n"
            f"topic read {self.sent_by('+')}\n"
            f"topic write {self.order('+')}\n"
            f"topic write {self.labels('+')}\n"
        )
