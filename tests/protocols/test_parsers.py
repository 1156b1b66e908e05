import itertools

import pytest
from scapy.layers import dhcp6, inet6, netbios
from scapy.layers.dns import DNS, DNSRR, DNSRRSRV
from scapy.layers.inet import ICMP, IP, UDP
from scapy.layers.l2 import ARP, Dot1Q

from edgedetect_agent.protocols.events import DhcpType, Header, HttpRequest, HttpResponse
from edgedetect_agent.protocols.reader import EventReader
from tests.packets import CLIENT, SERVER
from tests.protocols import messages
from tests.protocols.messages import (
    MAC,
    answer,
    answered,
    crypto_frame,
    events_in,
    hello,
    initial,
    ipv6,
    lease,
    number,
    question,
    record,
    segments,
    sent,
    udp,
)

MAC_NUMBER = 0x0200_0000_0007


def fields(event, names):
    return tuple(getattr(event, name) for name in names.split())


def server_names(packets, **options):
    return [event.server_name for event in events_in(packets, **options)]


def test_a_look_up_gives_its_question_and_its_answer():
    records = (
        DNSRR(rrname="www.example.org", type="CNAME", rdata="CDN.example.org", ttl=300),
        DNSRR(rrname="cdn.example.org", rdata="192.0.2.1", ttl=60),
        DNSRR(rrname="cdn.example.org", type="AAAA", rdata="2001:db8::1", ttl=90),
    )
    asked, found, missing = events_in(
        [
            Dot1Q(vlan=10) / udp(question("WWW.Example.org", "AAAA"), 53),
            udp(answer("www.example.org", *records), 5353, 53),
            udp(answer("none.example", rcode=3), 40000, 53),
        ]
    )
    assert fields(asked, "service name record_type vlan") == ("DNS", "www.example.org", 28, 10)
    assert fields(asked, "src dest src_mac") == (number(CLIENT), number(SERVER), 0x0200_0000_0001)
    assert found.addresses == (number("192.0.2.1"), number("2001:db8::1"))
    assert fields(found, "service ttl") == ("DNS", 60)
    assert fields(missing, "rcode addresses data_bytes") == (3, (), 0)


def test_binary_labels_keep_their_length_and_cannot_control_a_terminal():
    (event,) = events_in([udp(question(b"a\x1b[2J\0\xfe.t.example", "NULL"), 53)])
    assert fields(event, "name record_type") == ("a?[2j??.t.example", 10)


def test_a_pointer_that_loops_ends_the_message():
    header = bytes(DNS(id=1, qr=1, qdcount=1, ancount=1, qd=[]))
    assert events_in([udp(header + b"\xc0\x0c\0\1\0\1", 40000, 53)]) == []
    looping = b"\1a\0\0\1\0\1" + b"\xc0\x0c\0\5\0\1\0\0\0\1\0\2\xc0\x1f"
    assert fields(events_in([udp(header + looping, 40000, 53)])[0], "name addresses") == ("a", ())


def test_dns_over_tcp_with_two_messages_in_a_segment_or_the_length_apart():
    one, two, three = (bytes(question(f"{name}.example")) for name in "abc")
    size = len(one).to_bytes(2)
    packets = [sent(size + one + size + two, 53), sent(size, 53, 100), sent(three, 53, 102)]
    assert [event.name[0] for event in events_in(packets)] == ["a", "b", "c"]


def test_local_name_services():
    service = DNSRRSRV(rrname="Küche._ipp._tcp.local", target="printer.local")
    announcement = DNS(qr=1, qd=[], an=[service], ar=[DNSRR(rrname="printer.local", rdata=CLIENT)])
    claim = netbios.NBNSRegistrationRequest(QUESTION_NAME="NAS", NB_ADDRESS=CLIENT)
    group = netbios.NBNSRegistrationRequest(QUESTION_NAME="WORKGROUP", G=1, NB_ADDRESS=CLIENT)
    entry = netbios.NBNS_ADD_ENTRY(NB_ADDRESS=SERVER)
    response = netbios.NBNSQueryResponse(RR_NAME="WPAD", ADDR_ENTRY=[entry])
    events = events_in(
        [
            udp(announcement.compress(), 5353, 5353),
            udp(answer("wpad", DNSRR(rrname="wpad", rdata=SERVER)), 40000, 5355),
            *(udp(netbios.NBNSHeader() / each, 137, 137) for each in (claim, group, response)),
        ]
    )
    assert [fields(event, "service name addresses announced") for event in events] == [
        ("mDNS", "küche._ipp._tcp.local", (), False),
        ("mDNS", "printer.local", (number(CLIENT),), False),
        ("LLMNR", "wpad", (number(SERVER),), False),
        ("NetBIOS", "nas", (number(CLIENT),), True),
        ("NetBIOS", "wpad", (number(SERVER),), False),
    ]


@pytest.mark.parametrize("batch", [1, 2, 100])
@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_hello_in_three_segments_in_any_order(order, batch):
    parts = segments(hello("Late.example", 1500), 443, 100, 1400)
    assert server_names([parts[index] for index in order], batch=batch) == ["late.example"]


def test_a_hello_cut_anywhere_gives_its_name_once_or_not_at_all():
    whole = hello("cut.example")
    end_of_name = whole.index(b"cut.example") + len("cut.example")
    for cut in (2, 3, 5, 6, 7, 9, 44, *range(end_of_name - 22, end_of_name + 2)):
        first, second = segments(whole, 443, cut)
        assert server_names([first, second, first, second]) == ["cut.example"], cut
        assert server_names([first]) == ["cut.example"] * (cut >= end_of_name), cut


def test_a_hello_in_two_records_a_hello_with_a_gap_and_a_hello_without_a_name():
    content = hello("records.example")[5:]
    cut = content.index(b"records") + 3
    assert server_names([sent(record(content[:cut]) + record(content[cut:]), 443)]) == [
        "records.example"
    ]
    first, _, last = segments(hello("gap.example", 1500), 443, 1300, 1400)
    assert server_names([first, last]) == ["gap.example"]
    assert server_names([sent(hello(None), 443)]) == [""]


def test_the_quic_keys_are_those_of_the_standards():
    keys = [messages.initial_keys(v, messages.CONNECTION_ID)[0] for v in (1, messages.QUIC_2)]
    assert [key.hex() for key in keys] == [
        "1f369613dd76d5467730efcbe3b1a22d",
        "8b1a0bc121284290a29e0971b5cd045d",
    ]


@pytest.mark.parametrize("version", [1, messages.QUIC_2])
@pytest.mark.parametrize("step", [1, -1])
def test_a_quic_hello_in_shuffled_frames_of_two_packets(version, step):
    stream = hello("quic.example", 1300)[5:]
    one = crypto_frame(stream, 900, 1480) + b"\1\0\0" + crypto_frame(stream, 0, 30)
    two = b"\2\0\0\0\0" + crypto_frame(stream, 1480, 3000) + crypto_frame(stream, 30, 900)
    packets = [initial(one, 0, version), initial(two, 1, version)][::step]
    assert server_names(packets * 2) == ["quic.example"]


def test_quic_after_the_server_chose_an_id_a_damaged_packet_and_googles_early_form():
    stream = hello("quic.example", 1300)[5:]
    later = initial(crypto_frame(stream, 1000, 3000), 1, shown_id=b"server")
    assert server_names([initial(crypto_frame(stream, 0, 1000)), later]) == ["quic.example"]
    (whole,) = messages.framed([initial(crypto_frame(hello("a.example")[5:], 0, 1000))])
    assert server_names([whole[:-1] + bytes([whole[-1] ^ 1])]) == []
    assert server_names([udp(messages.EARLY_QUIC, 443)]) == ["old.example"]


def test_a_request_is_judged_with_its_secrets_and_keeps_none():
    head = (
        b"POST /login;sid=SECRET?next=SECRET&SECRET&a= HTTP/1.1\r\nHOST: Cam.example:8080\r\n"
        b"User-Agent: curl\x1b/8\r\nCookie: SECRET\r\nReferer: http://a/?SECRET\r\n"
        b"Authorization: Basic SECRET\r\nContent-Length: 11\r\n\r\n"
    )
    shown = []
    reader = EventReader(judge=lambda *parts: shown.append(parts) or 0.75)
    packets = segments(head + b"pass=SECRET", 8080, 30, len(head))
    request, response = events_in([*packets, answered(b"HTTP/1.1 401 No\r\n", 8080)], reader=reader)
    assert fields(request, "method host path") == ("POST", "cam.example", "/login;sid=?next=&a=")
    assert fields(request, "user_agent body_bytes injection") == ("curl?/8", 11, 0.75)
    assert request.headers == Header.COOKIE | Header.REFERRER | Header.AUTHORIZATION
    assert shown == [(b"/login;sid=SECRET?next=SECRET&SECRET&a=", b"pass=SECRET")]
    assert "secret" not in repr(request).lower()
    assert response.status == 401


@pytest.mark.parametrize(
    ("line", "host", "path"),
    [
        (b"GET http://me:SECRET@Far.example:81/a?SECRET HTTP/1.1", "far.example", "/a?"),
        (b"CONNECT far.example:443 HTTP/1.1", "far.example", ""),
        (b"GET /a b HTTP/1.0\r\nHost: [2001:db8::1]:80", "2001:db8::1", "/a b"),
        (b"GET / HTTP/1.1\r\nHost: =cmd|' /c calc'", "", "/"),
    ],
)
def test_other_forms_of_request(line, host, path):
    (request,) = events_in([sent(line + b"\r\n\r\n", 3128)])
    assert fields(request, "host path") == (host, path)


def test_an_unfinished_request_comes_before_its_response_and_without_half_a_host():
    events = events_in([sent(b"GET / HTTP/1.1\r\nHost: ha", 80), answered(b"HTTP/1.1 408 X", 80)])
    assert [type(event) for event in events] == [HttpRequest, HttpResponse]
    assert fields(events[0], "host whole_head") == ("", False)
    assert events_in([sent(b"OPTIONS rtsp://cam RTSP/1.0\r\n\r\n", 554)]) == []


def test_the_mark_of_credentials_follows_the_user_and_password_alone():
    def mark(query):
        return events_in([sent(b"GET /?%b HTTP/1.1\r\n\r\n" % query, 80)])[0].credentials

    assert mark(b"user=a&pwd=b&t=1") == mark(b"user=a&pwd=b&t=2") != 0
    assert len({mark(b"user=a&pwd=%d" % each) for each in range(10)}) >= 9
    assert mark(b"user=a&q=password") == 0


def test_dhcp():
    asked, offered, full_name = events_in(
        [
            lease(("message-type", "request"), ("hostname", "Cam\n"), ("vendor_class_id", "udhcp")),
            lease(
                *(("message-type", "offer"), ("subnet_mask", "255.255.254.0"), ("router", SERVER)),
                *(("name_server", SERVER, "9.9.9.9"), ("server_id", SERVER), ("lease_time", 60)),
                yiaddr=CLIENT,
            ),
            lease(("message-type", "discover"), (81, b"\4\0\0\2pc\3lan\0")),
        ]
    )
    assert fields(asked, "kind client_mac") == (DhcpType.REQUEST, MAC_NUMBER)
    assert fields(asked, "host_name vendor_class address") == ("Cam?", "udhcp", 0)
    assert fields(offered, "address prefix_length lease_seconds") == (number(CLIENT), 23, 60)
    assert fields(offered, "routers server_id") == ((number(SERVER),), number(SERVER))
    assert offered.dns_servers == (number(SERVER), number("9.9.9.9"))
    assert full_name.host_name == "pc"


def test_dhcp6_direct_and_through_a_relay():
    relayed = dhcp6.DHCP6_RelayForward() / dhcp6.DHCP6OptRelayMsg(message=messages.solicit())
    packets = [ipv6() / UDP(sport=546, dport=547) / each for each in (messages.solicit(), relayed)]
    for event, relay in zip(events_in(packets), (0, number("fe80::1")), strict=True):
        assert fields(event, "version kind client_mac") == (6, DhcpType.DISCOVER, MAC_NUMBER)
        assert fields(event, "host_name address relay") == ("Laptop", number("2001:db8::9"), relay)


def test_arp_and_neighbour_discovery():
    claim = inet6.ICMPv6ND_NA(tgt="fe80::2", R=0, S=0, O=1) / inet6.ICMPv6NDOptDstLLAddr(lladdr=MAC)
    arp, neighbour, router = events_in(
        [
            ARP(op=2, hwsrc=MAC, psrc=SERVER, pdst=CLIENT),
            ipv6() / claim,
            messages.router_advertisement(),
        ]
    )
    assert fields(arp, "reply sender_mac src") == (True, MAC_NUMBER, number(SERVER))
    assert fields(neighbour, "target link_mac") == (number("fe80::2"), MAC_NUMBER)
    assert fields(neighbour, "advertisement router override") == (True, False, True)
    assert fields(router, "lifetime_seconds preference managed") == (1800, 1, True)
    assert router.prefixes == ((number("2001:db8:1::"), 64),)
    assert router.dns_servers == (number("2001:db8::53"),)


@pytest.mark.parametrize(
    ("service", "port", "lines", "verdicts"),
    [
        ("FTP", 2121, [b"331 Go\r\n", b"530 No\r\n", b"331 Go\r\n", b"230-Hi\r\n230 In\r\n"], "-+"),
        ("FTP", 21, [b"530 Please login with USER and PASS.\r\n"], ""),
        ("SMTP", 587, [b"530 Must STARTTLS\r\n", b"535 5.7.8 No\r\n", b"235 2.7.0 OK\r\n"], "-+"),
        ("POP3", 110, [b"+OK\r\n", b">PASS SECRET\r\n", b"-ERR\r\n", b">pass b", b"+OK"], "-+"),
        ("IMAP", 143, [b">a login u SECRET", b"a NO x", b">b LOGIN u p", b"* X\r\nb OK"], "-+"),
        ("telnet", 23, [b"Password: ", b"\r\nlogin: ", b"Password: ", b"\r\n", b"~ # "], "-+"),
        ("MQTT", 1883, [b"\x20\2\0\5", b"\x20\3\0\x86\0", b"\x20\2\0\3", b"\x20\2\0\0"], "--+"),
        ("SMB", 445, [messages.smb_setup(s) for s in (0xC0000016, 0xC000006D, 0)], "-+"),
        ("SMB", 445, [messages.smb_setup(0, flags=1)], ""),
        (
            "Kerberos",
            88,
            [b"\0\0\0\x2d" + messages.KERBEROS_ERROR + c for c in (b"\x19", b"\x18")],
            "-",
        ),
        (
            "LDAP",
            389,
            [bytes.fromhex(f"300c02010161070a01{c}04000400") for c in ("31", "00")],
            "-+",
        ),
        (
            "MySQL",
            3306,
            [b"\x20\0\0\2\xff\x15\4#2800", b"\7\0\0\1" + bytes(7), b"\7\0\0\2" + bytes(7)],
            "-+",
        ),
        ("PostgreSQL", 5432, [b"E\0\0\0\x20SFATAL\0C28P01\0", b"R\0\0\0\x08\0\0\0\0"], "-+"),
    ],
)
def test_logins(service, port, lines, verdicts):
    events = events_in(
        sent(line[1:], port, 100 * index) if line[:1] == b">" else answered(line, port, 100 * index)
        for index, line in enumerate(lines)
    )
    assert [fields(event, "service accepted src") for event in events] == [
        (service, verdict == "+", number(SERVER)) for verdict in verdicts
    ]


def test_mining_but_not_other_json():
    calls = (
        b'{"id": 1, "method": "mining.subscribe"}',
        b'{"method":"job","params":{"blob":"0","job_id":"1"}}',
        b'{"method":"login","params":{"login":"wallet","pass":"x","agent":"XMRig"}}',
        b'POST / HTTP/1.1\r\nContent-Length: 20\r\n\r\n{"method":"getwork"}',
        b'{"method":"login","params":{"user":"me","pass":"x"}}',
    )
    events = events_in(sent(call, 3333, 1000 * index) for index, call in enumerate(calls))
    assert [fields(e, "protocol method from_miner") for e in events if hasattr(e, "protocol")] == [
        ("stratum", "mining.subscribe", True),
        ("stratum", "job", False),
        ("stratum", "login", True),
        ("getwork", "getwork", True),
    ]


def test_only_echoes_that_are_not_filler_are_described():
    linux, windows = b"a time stamp...." + bytes(range(16, 56)), b"abcdefghijklmnopqrstuvwabcdefghi"
    payloads = linux, windows, bytes(56), b"", b"whoami\n", bytes(range(0, 250, 7)) * 10
    short, long = events_in(IP(src=CLIENT, dst=SERVER) / ICMP(id=3) / each for each in payloads)
    assert fields(short, "reply identifier payload_bytes printable_bytes") == (False, 3, 7, 7)
    assert fields(long, "payload_bytes seen_bytes distinct_bytes") == (360, 128, 36)
