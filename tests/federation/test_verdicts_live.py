"""Incidents, verdicts and allow entries between real daemons, through a real broker."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace

from edgedetect_agent.storage.node_store import NodeStore
from edgedetect_shared.protocol.roster import AGGREGATOR, BROKER
from tests.detection.facts.lan import INTRUDER, ROUTER, base32, is_at, resolves
from tests.federation.live import connected, drain, stored
from tests.incidents.named_traffic import (
    CAMERA,
    PORTAL,
    PORTAL_NAME,
    STORAGE,
    joins,
    looks_up,
    scans,
)
from tests.packets import at, write

pytestmark = pytest.mark.slow

TUNNEL_DOMAIN = "plantedtunnel.net"
NAMES = "plantedcam", "plantednas", "plantedvendor", "plantedtunnel", "Hikvision"
MACS = CAMERA.mac, STORAGE.mac, INTRUDER.mac, ROUTER.mac


def give_capture(fleet, name, timed_packets):
    ordered = sorted(timed_packets, key=lambda pair: pair[0])
    write(fleet.path, [at(*pair) for pair in ordered]).rename(fleet.capture(name))


def attacks_with_names():
    packets = joins(0, CAMERA, "plantedcam") + joins(1, STORAGE, "plantednas")
    packets += looks_up(5, CAMERA, PORTAL_NAME, PORTAL.ip) + scans(10, CAMERA, PORTAL)
    packets += scans(2000, CAMERA, STORAGE) + resolves(2050, INTRUDER, ROUTER.ip, ROUTER)
    for n in range(30):
        packets += looks_up(2100 + n, CAMERA, f"{base32(n, 60)}.{TUNNEL_DOMAIN}", "192.0.2.1")
        packets.append((2100 + n, is_at(ROUTER.ip, INTRUDER, CAMERA)))
    return packets


def spellings(mac):
    raw = bytes.fromhex(mac.replace(":", ""))
    texts = mac, raw.hex(), raw.hex("-"), str(int.from_bytes(raw))
    return raw, *(text.encode() for text in texts)


def operator(cli, fleet):
    def operate(*arguments, status=0):
        result = cli(
            "fleet", *arguments, "--dir", fleet.folder.path, "--timeout", 60, status=status
        )
        return result.stderr if status else result.stdout

    return operate


def rows(fleet, node, condition="1"):
    return fleet.query(
        f"SELECT eve FROM incidents WHERE node = '{node}' AND {condition} ORDER BY serial"
    )


def test_no_name_or_mac_reaches_the_broker_unless_a_site_shares_names(live, cli):
    sites = {
        "private": {},
        "addresses": {"share_addresses": True},
        "names": {"share_addresses": True, "share_names": True},
    }
    fleet, packets, heard = live(*sites), attacks_with_names(), {}
    fleet.start(BROKER)
    fleet.start(AGGREGATOR)
    fleet.wait_for_status(bool)
    for name, sharing in sites.items():
        give_capture(fleet, name, packets)
        with connected(fleet.folder.bundle("operator"), "#") as tap:
            fleet.start(name, **sharing)
            fleet.wait(
                lambda name=name: len(rows(fleet, name, "eve LIKE '%\"closed\":true%'")) == 4
            )
            stored(
                fleet, name, lambda site: site.label_incidents(range(1, 5), "dismiss", "plantedcam")
            )
            fleet.wait(lambda name=name: len(rows(fleet, name, "verdict = 'dismissed'")) == 4)
            fleet.wait(lambda name=name: fleet.query(f"SELECT * FROM nodes WHERE name = '{name}'"))
            fleet.processes.stop(name)
            heard[name] = b"".join(drain(tap))
    at_home = cli("incidents", 1, 2, 3, 4, "--state-dir", fleet.path / "private").stdout
    assert all(each in at_home for each in (*NAMES, *MACS))
    secrets = [each.lower().encode() for each in NAMES] + [
        s for mac in MACS for s in spellings(mac)
    ]
    for name in ("private", "addresses"):
        assert b"Spoofing" in heard[name] and b"DNS tunnel" in heard[name]
        assert not [each for each in secrets if each in heard[name] or each in heard[name].lower()]
    assert b"192.168." not in heard["private"] and CAMERA.ip.encode() in heard["addresses"]
    assert all(each.encode() in heard["names"] for each in (*NAMES, CAMERA.mac))
    mistyped = cli("fleet", "incidents", "privat", "--dir", fleet.folder.path, status=2)
    assert "not in the fleet" in mistyped.stderr
    shown = cli("fleet", "incidents", "private", "--dir", fleet.folder.path).stdout
    assert CAMERA.ip in shown and "plantedcam" in shown and "host-" not in shown


def test_a_verdict_reaches_only_its_own_incident_after_a_card_is_restored(live, cli):
    fleet = live("office")
    operate, state, backup = operator(cli, fleet), fleet.path / "office", fleet.path / "backup"

    def run_on(packets, incidents):
        give_capture(fleet, "office", packets)
        fleet.start("office")
        fleet.wait(lambda: len(rows(fleet, "office")) == incidents)

    fleet.start(BROKER)
    fleet.start(AGGREGATOR)
    fleet.wait_for_status(bool)
    run_on(scans(0, CAMERA, STORAGE), 1)
    fleet.processes.stop("office")
    shutil.copytree(state, backup)
    run_on(scans(5000, STORAGE, CAMERA), 2)
    fleet.processes.stop("office")

    # The restored card starts with its clock days behind, and is online only once that is set.
    shutil.rmtree(state)
    backup.rename(state)
    with closing(NodeStore(state)) as site, site.writing():
        first = site.incidents.get(1)
        for number in (2, 3):
            site.incidents.save(
                replace(first.incident, id=number, raised=first.incident.raised - number)
            )
    with closing(sqlite3.connect(state / "site.db")) as database, database:
        database.execute("UPDATE incidents SET cursor = ? WHERE id = 2", (first.cursor + 1,))
    run_on(joins(0, CAMERA, "quiet"), 4)

    refusal = operate("label", "office", 2, "dismiss", status=2)
    _, lost, kept, _ = (json.loads(eve)["incident"]["uid"] for (eve,) in rows(fleet, "office"))
    assert "more than once" in refusal and lost in refusal and kept in refusal
    assert "was replaced" in operate("label", "office", lost, "dismiss", status=2)
    assert "no incident 9" in operate("label", "office", 9, "dismiss", status=2)
    assert stored(fleet, "office", NodeStore.allow_list) == []
    answer = operate("label", "office", kept, "dismiss")
    assert "this traffic on office: PortScan from" in answer and "by TCP on ports 1-60" in answer
    assert "office has the label" in answer
    assert stored(fleet, "office", lambda site: site.incidents.get(2).verdict) == "dismissed"


@pytest.mark.extended
def test_a_signed_allow_entry_reaches_its_nodes_also_one_that_was_away(live, cli):
    fleet = live("a", "b")
    operate = operator(cli, fleet)

    def entries(name):
        return [each.sources for each in stored(fleet, name, NodeStore.allow_list)]

    for name in (BROKER, AGGREGATOR, "a"):
        fleet.start(name)
    fleet.wait_for_status(lambda status: status.nodes[0].instance or status.nodes[1].instance)
    assert "no agent called 'c'" in operate(
        "allow", "add", "--src", "10.0.0.1", "--node", "c", status=2
    )
    assert "yet by b" in operate("allow", "add", "--src", CAMERA.ip, "--note", "my scanner")
    operate("allow", "add", "--src", STORAGE.ip, "--node", "b")
    assert entries("a") == [(CAMERA.ip,)]

    # The broker forgets what it kept, so the aggregator has to pass the list on.
    fleet.kill(BROKER)
    fleet.start(BROKER)
    fleet.start("b")
    fleet.wait(lambda: (fleet.path / "b/site.db").exists() and len(entries("b")) == 2)
    assert "(my scanner)" in cli("allow", "list", "--state-dir", fleet.path / "b").stdout
    operate("allow", "remove", 1)
    fleet.wait(lambda: (entries("a"), entries("b")) == ([], [(STORAGE.ip,)]))
    assert STORAGE.ip in (listed := operate("allow", "list")) and CAMERA.ip not in listed
