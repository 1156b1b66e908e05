"""HTTP beside a daemon's real work, which neither a taken port nor a client can hold up."""

import logging
import socket
import threading
import time
from collections.abc import Callable
from ipaddress import ip_address
from typing import TYPE_CHECKING, NamedTuple, Self
from urllib.parse import urlsplit
from wsgiref.types import WSGIApplication

import msgspec

if TYPE_CHECKING:
    from ssl import SSLContext

log = logging.getLogger(__name__)

RETRY_SECONDS = 10
# A browser opens six. Past this, clients wait in the kernel's queue until an idle one is closed.
MAX_CONNECTIONS = 64
IDLE_SECONDS = 20
# Room for the cookies of other programs on the same host, and for any of our forms.
MAX_HEADER_BYTES, MAX_BODY_BYTES = 32 << 10, 8 << 10


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            url = urlsplit(f"//{text}")
            host = "127.0.0.1" if url.hostname == "localhost" else url.hostname
            if url.port is not None and url.netloc == text and url.username is None:
                return cls(str(ip_address(host or "")), url.port)
        except ValueError:
            pass
        raise ValueError(
            f"'{text}' is not an address to listen on. Write 127.0.0.1:PORT for this host only, "
            "0.0.0.0:PORT for every network, or another of this host's addresses with a port"
        )

    @property
    def is_loopback(self) -> bool:
        return ip_address(self.host).is_loopback

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class ListenConfig(msgspec.Struct, frozen=True, kw_only=True):
    """Each use gives `listen` its own default."""

    enabled: bool = True
    listen: str = ""

    def __post_init__(self) -> None:
        Address.parse(self.listen)

    @property
    def address(self) -> Address:
        return Address.parse(self.listen)


def serve(
    app: WSGIApplication,
    address: Address,
    what: str,
    threads: int = 1,
    tls: "SSLContext | None" = None,
    on_listening: Callable[[int], None] = lambda port: None,
) -> None:
    """In the background, from when the address is free until the process ends."""
    from waitress.server import create_server

    # It warns whenever one request waits for another.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)

    def run() -> None:
        listener, answer = _bind(address, what), app
        bound = Address(*listener.getsockname()[:2])
        if tls:
            from edgedetect_shared.system.tls_relay import TlsRelay

            relay = TlsRelay(tls, MAX_CONNECTIONS, IDLE_SECONDS)
            outer, listener = listener, socket.create_server(("127.0.0.1", 0))
            ends, answer = (outer, listener.getsockname()), relay.wrap(app)
            threading.Thread(target=relay.run, args=ends, name="TLS", daemon=True).start()
        server = create_server(
            answer,
            sockets=[listener],
            threads=threads,
            ident="edgedetect",
            connection_limit=MAX_CONNECTIONS,
            channel_timeout=IDLE_SECONDS,
            cleanup_interval=IDLE_SECONDS // 2,
            asyncore_loop_timeout=IDLE_SECONDS // 2,
            asyncore_use_poll=True,
            max_request_header_size=MAX_HEADER_BYTES,
            max_request_body_size=MAX_BODY_BYTES,
            # The page reads X-Forwarded-For, if it is told that a proxy stands before it.
            clear_untrusted_proxy_headers=False,
        )
        on_listening(bound.port)
        log.info("Serving %s at %s://%s/", what, "https" if tls else "http", bound)
        server.run()

    threading.Thread(target=run, name=what, daemon=True).start()


def _bind(address: Address, what: str) -> socket.socket:
    family, told = socket.AF_INET6 if ":" in address.host else socket.AF_INET, False
    while True:
        try:
            return socket.create_server(address, family=family)
        except OSError as error:
            if not told:
                reason = str(error.strerror).partition(" (while")[0]
                log.warning(
                    f"Cannot serve {what} at {address}: {reason}. Everything else keeps running, "
                    "and this will be tried again. Free that address, or change `listen` in the "
                    "config."
                )
            told = True
        time.sleep(RETRY_SECONDS)
