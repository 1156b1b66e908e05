"""The operator's threat list reaches every node, through a real broker."""

import pytest

from edgedetect_admin.threat_orders import outside_party
from edgedetect_admin.verdicts import FleetIncident
from edgedetect_shared.errors import UserError
from edgedetect_shared.protocol.roster import AGGREGATOR, BROKER
from tests.detection.facts.lan import LAPTOP, OUTSIDE, talks
from tests.federation.live import LiveFleet
from tests.packets import at, write


@pytest.mark.slow
def test_a_listed_address_is_found_by_a_node_that_was_away(tmp_path, cli):
    def threats(*arguments, status=0):
        return cli("fleet", "threats", *arguments, "--dir", fleet.folder.path, status=status)

    with LiveFleet(tmp_path, ["shed"]) as fleet:
        contact = [at(*pair) for pair in talks(0, LAPTOP, OUTSIDE, 443, b"a", b"b")]
        write(tmp_path, contact).rename(fleet.capture("shed"))
        fleet.start(BROKER)
        fleet.start(AGGREGATOR)
        for entry, cause in (
            ("192.168.1.9", "private"),
            ("google.com", "popular"),
            ("co.uk", "public suffix"),
            ("x", "not an address"),
        ):
            assert cause in threats("add", entry, status=2).stderr
        assert "yet by shed" in threats("add", f"{OUTSIDE.ip}/32", "Bad.Example").stdout
        fleet.start("shed")
        fleet.wait_for_status(lambda status: any(n.facts.get("listed") == 2 for n in status.nodes))
        assert "Every node has received it" in threats("remove", "bad.example").stdout
        fleet.processes.stop("shed")
        fleet.start("shed")
        eve = tmp_path / "shed/eve.json"
        fleet.wait(lambda: eve.exists() and "list of the fleet: 1 connection" in eve.read_text())
        listed = threats("list").stdout
        assert OUTSIDE.ip in listed
        assert "bad.example" not in listed


def incident(verdict="Bot", **ends):
    return FleetIncident("shed", "", 3, "3-00000000", {"incident": {"verdict": verdict}, **ends})


def test_a_confirmed_incident_gives_its_outside_address():
    assert outside_party(incident(src_ip=LAPTOP.ip, dest_ip=OUTSIDE.ip)) == OUTSIDE.ip
    assert outside_party(incident(src_ip=OUTSIDE.ip, dest_ip=LAPTOP.ip)) == OUTSIDE.ip


@pytest.mark.parametrize(
    ("found", "cause"),
    [
        (incident(None, dest_ip=OUTSIDE.ip), "not confirmed"),
        (incident("dismissed", dest_ip=OUTSIDE.ip), "not confirmed"),
        (incident(dest_ip=OUTSIDE.ip, dest_port=53), "DNS server"),
        (incident(src_ip="host-0123456789", dest_ip="host-9876543210"), "no outside address"),
    ],
)
def test_other_incidents_list_nothing(found, cause):
    with pytest.raises(UserError, match=cause):
        outside_party(found)
