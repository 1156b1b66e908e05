"""Which name a connection gets when one address serves several."""

from edgedetect_agent.batches.arrays import SECOND
from edgedetect_agent.devices.server_names import ServerNames
from edgedetect_agent.protocols.events import NameAnswer, NameService, TlsHello

RESOLVER, SERVER, LAPTOP, CAMERA = 1, 2, 3, 4


def origin(second, src, dest, src_port):
    return second * SECOND, second * SECOND, src, dest, src_port, 443, 6, 0, 0, 0, None


def answer(second, name):
    question = NameService.DNS, name, 1
    return NameAnswer(*origin(second, RESOLVER, LAPTOP, 53), *question, addresses=(SERVER,))


def hello(second, client, port, name):
    return TlsHello(*origin(second, client, SERVER, port), name)


def names_after(*events):
    servers = ServerNames()
    servers.add(events)
    return lambda client, port, start: servers.name(SERVER, client, port, start * SECOND, 10**9)


def test_a_connection_keeps_its_name_when_later_ones_use_another():
    name = names_after(
        answer(1, "first.example"),
        hello(2, LAPTOP, 4000, "first.example"),
        answer(3, "second.example"),
        hello(4, CAMERA, 4000, "second.example"),
        hello(5, LAPTOP, 4001, "third.example"),
    )
    assert name(LAPTOP, 4000, start=2) == "first.example"
    assert name(CAMERA, 4000, start=4) == "second.example"
    assert name(LAPTOP, 4001, start=5) == "third.example"


def test_one_clients_hello_names_the_server_for_no_other():
    name = names_after(hello(1, LAPTOP, 4000, "first.example"))
    assert (name(LAPTOP, 4001, 2), name(CAMERA, 4000, 0), name(None, 4000, 0)) == (
        "first.example",
        "",
        "",
    )


def test_an_address_is_no_name():
    assert names_after(hello(1, LAPTOP, 4000, "192.0.2.1"))(LAPTOP, 4000, 1) == ""
