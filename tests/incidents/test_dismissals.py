"""What a dismissal or an allow entry silences, and what it does not."""

import json
import time
from contextlib import closing, suppress
from ipaddress import ip_address, ip_network

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from edgedetect_agent.batches.addresses import from_numbers, to_number
from edgedetect_agent.capture.packets import ARP, UDP
from edgedetect_agent.config import agent_config
from edgedetect_agent.incidents import allow_list
from edgedetect_agent.incidents.allow_list import AllowEntry, AllowList
from edgedetect_agent.incidents.directory import Directory
from edgedetect_agent.incidents.eve import uid
from edgedetect_agent.incidents.scope import NOTHING, describe_entry, dismissal_scope
from edgedetect_agent.storage.node_store import NodeStore
from edgedetect_shared.errors import UserError
from edgedetect_shared.protocol.messages import FleetAllowEntry, LabelOrder
from tests.incidents.test_site import keep
from tests.incidents.verdicts import ATTACKER, VICTIM, flagged, track

TIMES = np.linspace(0, 3, 200)
ARP_SWEEP = {"dest": "10.0.0.20", "vary": "dest", "proto": ARP, "dest_port": 0}
FORGED = {"src": "11.0.0.0", "vary": "src"}


def scattered(category, count, side="dest", seed=0):
    findings = flagged(category, np.linspace(0, 3, count), vary=None)
    findings[side][:, 1] = 0xFFFF << 32 | np.random.default_rng(seed).integers(
        2**24, 2**32 - 2**29, count
    )
    return findings


@pytest.fixture
def site(tmp_path):
    with closing(NodeStore(tmp_path)) as site:
        yield site


def store(site, *findings):
    with site.writing():
        for each in findings:
            site.incidents.save(replace(track(each)[0], id=site.incidents.last_id() + 1))


def test_dismissing_an_arp_sweep_silences_no_other_scan(site):
    store(site, flagged("PortScan", TIMES, **ARP_SWEEP))
    site.label_incident(1, "dismiss")
    (entry,) = rules = site.allow_list()
    assert describe_entry(entry) == f"PortScan from {ATTACKER} to 10.0.0.0/24 by ARP"
    assert not track(flagged("PortScan", TIMES, **ARP_SWEEP | {"dest": "10.0.0.1"}), rules=rules)
    assert track(flagged("PortScan", TIMES), rules=rules)
    assert track(flagged("PortScan", TIMES, **ARP_SWEEP | {"dest": "10.0.1.1"}), rules=rules)


def test_a_dismissal_keeps_to_the_ports_that_were_seen_unless_it_is_wide():
    (incident,) = track(flagged("PortScan", TIMES[:40]))
    narrow, wide = ([dismissal_scope(incident, each)] for each in (False, True))
    assert [each.ports for each in track(flagged("PortScan", TIMES), rules=narrow)] == [160]
    assert not track(flagged("PortScan", TIMES), rules=wide)
    assert track(flagged("PortScan", TIMES, proto=UDP), rules=wide)


def test_dismissing_an_open_incident_covers_what_it_had_seen_by_then(site):
    (start,), (whole,) = (track(flagged("PortScan", TIMES[:count])) for count in (20, 200))
    with site.writing():
        site.save_incident(replace(start, closed=False))
    site.label_incident(1, "dismiss")
    with site.writing():
        site.save_incident(whole)
    assert (site.allow_list(), site.allow_revision()) == ([dismissal_scope(whole)], 1)


def test_scattered_targets_are_silenced_one_by_one():
    (incident,) = track(scattered("PortScan", 300))
    rules = [dismissal_scope(incident)]
    assert incident.dest_net == "0.0.0.0/0" and "and 297 others" in describe_entry(rules[0])
    assert not track(scattered("PortScan", 300), rules=rules)
    assert track(scattered("PortScan", 3, seed=1), rules=rules)


@pytest.mark.parametrize(("category", "side"), [("PortScan", "dest"), ("DDoS", "src")])
def test_hosts_too_many_to_list_are_silenced_only_when_that_is_asked_for(category, side):
    (incident,) = track(scattered(category, 3000, side))
    assert dismissal_scope(incident) == NOTHING
    assert track(scattered(category, 3000, side, seed=1), rules=[NOTHING])
    wide = dismissal_scope(incident, wide=True)
    assert "any address" in describe_entry(wide)
    assert not track(scattered(category, 3000, side, seed=1), rules=[wide])


def test_an_incident_without_evidence_is_dismissed_narrowly_too():
    sweep, spread = (
        replace(track(each)[0], evidence=None)
        for each in (flagged("PortScan", TIMES, **ARP_SWEEP), scattered("PortScan", 300))
    )
    assert describe_entry(dismissal_scope(sweep)).endswith("to 10.0.0.0/24 by ARP")
    assert dismissal_scope(spread) == NOTHING


@pytest.mark.parametrize("verdict", ["dismiss", "dismiss widely"])
def test_a_dismissal_leaves_an_earlier_confirmation_its_samples(site, verdict):
    first, second = np.linspace(0, 5, 660), np.linspace(9000, 9005, 660)
    store(site, flagged("DDoS", first, **FORGED), flagged("DDoS", second, **FORGED))
    keep(site, "DDoS", first, **FORGED)
    confirmation = site.label_incident(1, "confirm")
    site.label_incident(2, verdict)
    assert site.samples.counts() == {confirmation: 660}


def test_an_order_for_another_incident_of_the_same_number_is_refused(site):
    lost = replace(track(flagged("PortScan", TIMES + 50))[0], id=1)
    store(site, flagged("PortScan", TIMES))
    with pytest.raises(UserError, match="no longer has"):
        site.take_label_order(LabelOrder(1, "0" * 16, 1, "dismiss", uid(lost)), "operator")
    assert (site.incidents.get(1).verdict, site.allow_list()) == (None, [])


def test_the_last_verdict_given_stands_in_whatever_order_they_arrive(site):
    def verdict_after(verdict, author, seconds_ago):
        order = LabelOrder(1, "0" * 16, 1, verdict, given=now - seconds_ago * 10**6)
        with suppress(UserError):
            site.take_label_order(order, author)
        return site.incidents.get(1).verdict

    store(site, flagged("PortScan", TIMES))
    now = time.time_ns() // 1000
    assert verdict_after("confirm", "operator", 60) == "PortScan"
    assert verdict_after("dismiss", "fleet page", 90) == "PortScan"
    assert verdict_after("Bot", "fleet page", 30) == "Bot"
    assert verdict_after("dismiss", "operator", 45) == "Bot"
    site.label_incident(1, "DoS")
    assert verdict_after("dismiss", "operator", 10) == "DoS"
    # A date in the future does not let the aggregator shut the operator out.
    assert verdict_after("dismiss", "fleet page", -(10**6)) == "dismissed"
    assert verdict_after("confirm", "operator", -600) == "PortScan"


def test_an_older_fleet_list_or_an_unknown_condition_silences_nothing(site):
    known = FleetAllowEntry(1, 0, "", (), '{"sources": ["10.0.0.9"]}')
    later = FleetAllowEntry(2, 0, "", (), '{"category": "Bot", "country": "NL"}')
    site.take_allow_order(5, [known, later])
    assert site.allow_list() == [AllowEntry(sources=(ATTACKER,))]
    site.take_allow_order(6, [])
    site.take_allow_order(5, [known])
    assert site.allow_list() == []


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("{src: , class: PortScan}", "`src` is empty"),
        ("{src: ' ', class: PortScan}", "`src` is empty"),
        ("{src: 10.0.0.9, class: }", "`class` is empty"),
        ("{src: 10.0.0.9, port: }", "`port` is empty"),
        ("{src: 10.0.0.9, until: }", "`until` is empty"),
        ("{device: '', proto: arp}", "`device` is empty"),
        ("{src: any}", "allow everything"),
        ("{proto: arp, port: 22}", "ARP has no ports"),
        ("{src: 10.0.0.9, dest: 'fd00::/8'}", "between an IPv4 and an IPv6 address"),
        ("{proto: ssh}", "not a protocol"),
        ("{class: Benign}", "Benign is not a class of incident"),
        ("{mac: 10:11:22:33:44:55}", "in quotes"),
        ("{domain: com}", "not a domain"),
        ("{domain: 'https://example.com/'}", "not a domain"),
        ("{src: 10.0.0.9, device: nas}", "only one of"),
    ],
)
def test_an_entry_that_cannot_be_meant_is_refused(tmp_path, entry, cause):
    (path := tmp_path / "agent.yaml").write_text(f"allow:\n  - {entry}\n")
    with pytest.raises(UserError, match=cause):
        agent_config(path)


@pytest.mark.parametrize("same_victim", [False, True])
def test_5000_dismissals_add_no_work_for_each_to_a_flood(monkeypatch, same_victim):
    hosts = [str(ip_address("172.16.0.0") + n) for n in range(5000)]
    targets = [VICTIM] * 5000 if same_victim else hosts
    rules = [
        AllowEntry(sources=(s,), targets=(t,), category="DoS")
        for s, t in zip(hosts, targets, strict=True)
    ]
    tried, meets = [], allow_list._meets_service_and_time
    monkeypatch.setattr(
        allow_list, "_meets_service_and_time", lambda *given: tried.append(1) or meets(*given)
    )
    assert track(flagged("DDoS", np.linspace(0, 5, 9000), **FORGED), rules=rules)
    assert not tried
    assert not track(flagged("DoS", TIMES, src=hosts[77], dest=targets[77], vary=None), rules=rules)
    assert len(tried) == 1


_ADDRESSES = st.sampled_from(
    ["10.0.0.0", "10.0.1.0", "0.0.0.0", "255.255.255.0", "fd00::", "::"]
).flatmap(lambda base: st.sampled_from([0, 1, 2, 128, 255]).map(lambda n: ip_address(base) + n))
_NETWORKS = st.builds(
    lambda address, free: ip_network((address, max(address.max_prefixlen - free, 0)), strict=False),
    _ADDRESSES,
    st.sampled_from([0, 1, 8, 9, 128]),
)


@given(
    st.lists(st.lists(_NETWORKS, min_size=1, max_size=3), max_size=4),
    st.lists(_ADDRESSES, min_size=1),
)
def test_the_index_agrees_with_trying_every_network(entries, hosts):
    findings = flagged("PortScan", range(len(hosts)))
    findings["src"] = from_numbers(list(map(to_number, hosts)))
    index = AllowList([AllowEntry(sources=tuple(map(str, each))) for each in entries])
    expected = [any(host in network for each in entries for network in each) for host in hosts]
    assert index.covers(findings, {}, Directory()).tolist() == expected


@pytest.mark.slow
def test_the_commands(site, cli, tmp_path):
    def run(*arguments, status=0):
        result = cli(*arguments, "--state-dir", tmp_path, status=status)
        return result.stderr if status else result.stdout

    store(site, flagged("PortScan", TIMES, **ARP_SWEEP), scattered("DDoS", 3000, "src"))
    scope = f"silences PortScan from {ATTACKER} to 10.0.0.0/24 by ARP"
    assert scope in run("incidents", 1)
    assert json.loads(run("incidents", 2, "--json"))["evidence"]["targets"] == [VICTIM]
    assert run("label", "dismiss", 1).count(scope) == 2
    assert "--wide it would silence DDoS from any address" in run("label", "dismiss", 2)
    added = run(
        "allow", "add", "--src", "10.0.0.5", "--proto", "ARP", "--for", "7d", "--note", "my scanner"
    )
    assert "Entry 1," in added and "from 10.0.0.5 to any address by ARP until" in added
    assert "is empty" in run("allow", "add", "--src", "", "--class", "PortScan", status=2)
    assert "already have expired" in run(
        "allow", "add", "--src", "10.0.0.5", "--until", "2020-01-01", status=2
    )
    listed = run("allow", "list")
    assert "(my scanner)" in listed and scope in listed
    arp, tcp = (flagged("PortScan", TIMES, src="10.0.0.5", **each) for each in (ARP_SWEEP, {}))
    assert [len(track(each, rules=site.allow_list())) for each in (arp, tcp)] == [0, 1]
    assert "no allow entry 2" in run("allow", "remove", 1, 2, status=2)
    assert "Removed entry 1" in run("allow", "remove", 1)
    assert track(arp, rules=site.allow_list())
