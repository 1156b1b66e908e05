"""An MQTT broker on loopback, so that a local fleet needs none installed."""

import argparse
import asyncio
import logging
import socket
import ssl
from functools import partial
from pathlib import Path

from amqtt.broker import Broker

from edgedetect_lab.demo.namespace import make_private_network

# Every agent of the largest local fleet may connect at the same moment.
_BACKLOG = 1024


async def serve(listeners: list[socket.socket], tls: ssl.SSLContext | None) -> None:
    broker = Broker(
        {
            "listeners": {"default": {"type": "external"}},
            "plugins": {
                "amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}
            },
        }
    )
    await broker.start()
    connected = partial(broker.stream_connected, listener_name="default")
    for listener in listeners:
        # The connections inherit it. Nagle's delay would add 40 ms to each step of a round.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await asyncio.start_server(connected, sock=listener, ssl=tls, backlog=_BACKLOG)
    print("Listening.", flush=True)
    await asyncio.Event().wait()


def _mutual_tls(authority: Path, certificate: Path, key: Path) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority)
    context.load_cert_chain(certificate, key)
    context.verify_mode = ssl.CERT_REQUIRED
    return context


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("port", type=int)
    parser.add_argument("--tls", nargs=3, type=Path, metavar=("CA", "CERTIFICATE", "KEY"))
    parser.add_argument("--private-network", action="store_true", help="Listen in a new one too.")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.ERROR)
    tls = _mutual_tls(*arguments.tls) if arguments.tls else None
    listeners = [socket.create_server(("127.0.0.1", arguments.port))]
    if arguments.private_network:
        make_private_network()
        listeners.append(socket.create_server(("", arguments.port)))
    asyncio.run(serve(listeners, tls))


if __name__ == "__main__":
    main()
