"""Threat lists: the forms that they come in, and the contacts that they flag."""

import gzip
import io
import json
from ipaddress import IPv4Address

import pytest

from edgedetect_agent.batches.addresses import from_numbers
from edgedetect_agent.threat_lists import reading
from edgedetect_agent.threat_lists.reading import read_list
from edgedetect_shared.errors import UserError
from tests.detection.facts.lan import LAPTOP, NAS, OUTSIDE, blamed, looks_up, raised, talks
from tests.packets import at, write
from tests.protocols.messages import hello, number


def listing(content):
    data = content.encode() if isinstance(content, str) else content
    return read_list("feed", io.BufferedReader(io.BytesIO(data)))


def holds(threats, *addresses):
    return threats.holds(from_numbers([*map(number, addresses)])).tolist()


@pytest.mark.parametrize(
    "content",
    [
        "198.51.100.7",
        "# A title\r\n\r\n  198.51.100.7  # since May\r\n",
        "198.51.100.0/28 ; SBL1234",
        "198.51.100.7/29",
        "198.51.100.0/28\n198.51.100.2/31",
        "198.51.100.1 - 198.51.100.9",
        "198.51.100.7:8080",
        "198[.]51[.]100[.]7",
        "198.51.100.7\t5",
        "http://198.51.100.7:81/bins/arm7",
        'Our feed\nseen,address,port\n"2026-01-02 10:00:00","198.51.100.7","443"',
        "seen;address\n02.01.2026;198.51.100.7",
        "\ufeff198.51.100.7",
        "198.51.100.7\r\n".encode("utf-16"),
        gzip.compress(b"198.51.100.7\n"),
    ],
)
def test_an_address_in_any_usual_form(content):
    assert holds(listing(content), "198.51.100.7", "198.51.100.77", "::7") == [True, False, False]


@pytest.mark.parametrize(
    "content",
    [
        "bad.example",
        "BAD.Example.",
        "127.0.0.1 localhost localhost.localdomain\n0.0.0.0 other.example bad.example # since May",
        "*.bad.example",
        "[Adblock Plus]\n! A title\n||bad.example^\n@@||good.example^",
        "hxxps://bad[.]example/login?a=1\nhttps://github.com/someone/file.exe",
    ],
)
def test_a_domain_in_any_usual_form(content):
    names = "bad.example", "a.b.bad.example", "notbad.example", "good.example", "github.com"
    assert [*map(listing(content).listed_domain, names)] == ["bad.example"] * 2 + [None] * 3


@pytest.mark.parametrize("line", ["{}, {}", "{} {}", "{};{}", '["{}", "{}"]'])
def test_several_entries_on_one_line_are_all_listed(line):
    addresses, names = ("198.51.100.7", "203.0.113.9"), ("bad.example", "worse.example")
    threats = listing(f"{line.format(*addresses)}\n{line.format(*names)}")
    assert holds(threats, *addresses) == [True, True]
    assert tuple(map(threats.listed_domain, names)) == names


@pytest.mark.parametrize(
    "row",
    [
        "bad.example,198.51.100.7",
        "bad.example,paypal.com",
        "198.51.100.7,192.168.1.5",
        pytest.param(f"http://bad.example/{'a' * 10_000},198.51.100.7", id="long URL"),
    ],
)
def test_the_later_cells_of_a_row_only_describe_its_entry(row):
    assert len(listing(row)) == 1


def test_ipv6_and_international_names():
    threats = listing("2001:db8:1::/48\n[2001:db8::100]:443\nbücher.example")
    addresses = "2001:db8:1:2::3", "2001:db8::100", "2001:db8::101", "2001:db8:2::", "1.2.3.4"
    assert holds(threats, *addresses) == [True, True, False, False, False]
    assert threats.listed_domain("www.xn--bcher-kva.example")


def test_the_private_networks_of_a_firewalls_list_are_left_out():
    threats = listing("0.0.0.0/8\n10.0.0.0/8\n192.168.0.0/16\n224.0.0.0/3\n0.0.0.0/0\n10.1.2.3")
    assert holds(threats, "10.0.0.1", "192.168.1.1", "224.0.0.251", "8.8.8.8") == [False] * 4
    assert holds(threats, "10.1.2.3") == [True]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('<html>\n<a href="https://portal.example/">Log in</a>\n</html>', "not look like"),
        ("Too many requests", "not look like"),
        (gzip.compress(b"198.51.100.7\n" * 99)[:-9], "cut short"),
        pytest.param("198.51.100.77," * 1000, "one entry on each line", id="long line"),
        ("bad.example\n" * 101, "more than 100 entries"),
    ],
)
def test_what_is_no_list_is_refused(content, cause, monkeypatch):
    monkeypatch.setattr(reading, "MAX_ENTRIES", 100)
    with pytest.raises(UserError, match=cause):
        listing(content)


@pytest.mark.extended
def test_a_million_entries_take_a_few_megabytes():
    addresses = [str(IPv4Address(0x0B000000 + 7 * n)) for n in range(500_000)]
    threats = listing("\n".join([*addresses, *(f"host{n}.example" for n in range(500_000))]))
    assert len(threats) == 1_000_000
    assert len(threats.to_bytes()) < 6_100_000
    assert holds(threats, addresses[-1], "11.0.0.1") == [True, False]


def test_contact_with_a_listed_address_is_one_incident():
    packets = talks(0, LAPTOP, OUTSIDE, 443, b"a", b"b") + talks(9, LAPTOP, OUTSIDE, 443)[:1]
    (incident,) = raised(packets, threat_lists=[listing(OUTSIDE.ip)])
    assert (incident.category, incident.src_ip, incident.flows) == ("Listed", LAPTOP.ip, 2)
    assert f"threat list feed: 2 connections to TCP port 443 on {OUTSIDE.ip}" in incident.reason


@pytest.mark.parametrize("seen", [slice(None), slice(1), slice(1, 2)])
def test_a_probe_from_a_listed_address_is_no_incident(seen):
    probe = talks(0, OUTSIDE, NAS, 80, b"GET / HTTP/1.1\r\nHost: bad.example\r\n\r\n", b"no")
    assert raised(probe[seen], threat_lists=[listing(f"{OUTSIDE.ip}\nbad.example")]) == []


def test_a_listed_domain_is_blamed_on_the_client_and_not_on_its_resolver():
    packets = looks_up(0, "www.bad.example", data=OUTSIDE.ip, server=NAS)
    packets += looks_up(0.001, "www.bad.example", data=OUTSIDE.ip, client=NAS, server=OUTSIDE)
    packets += talks(1, LAPTOP, OUTSIDE, 443, hello("www.bad.example"))
    (incident,) = raised(packets, threat_lists=[listing("bad.example")])
    assert blamed([incident]) == {("Listed", LAPTOP.ip)}
    assert "www.bad.example, and bad.example is on the threat list feed" in incident.reason


def test_scan_takes_lists_from_its_option_and_its_config_and_fetches_nothing(cli, tmp_path):
    capture = write(tmp_path, [at(*pair) for pair in talks(0, LAPTOP, OUTSIDE, 443, b"a", b"b")])
    (tmp_path / "bad.txt").write_text(OUTSIDE.ip)
    lists = [{"file": "bad.txt"}, {"url": "http://127.0.0.1:9/feed.txt?key=secret"}]
    (config := tmp_path / "agent.yaml").write_text(
        json.dumps({"state_dir": "state", "threat_lists": lists})
    )
    result = cli("scan", capture, "--config", config)
    assert "threat list bad.txt" in result.stdout
    assert "no copy of the threat list 127.0.0.1/feed.txt," in result.stderr
    missing = cli("scan", capture, "--threat-list", tmp_path / "absent.txt", status=2)
    assert "Cannot read the threat list" in missing.stderr
