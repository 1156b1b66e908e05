"""Messages as other implementations write them, and the events that the product reads from them."""

import ssl
import struct
from contextlib import suppress
from functools import cache
from ipaddress import ip_address

import numpy as np
from cryptography.hazmat.primitives import hashes, hmac
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand
from scapy.layers import dhcp6, inet6
from scapy.layers.dhcp import BOOTP, DHCP
from scapy.layers.dns import DNS, DNSQR, DNSRR
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.l2 import ARP
from scapy.layers.netbios import NBNSHeader, NBNSQueryRequest

from edgedetect_agent.batches.addresses import to_number
from edgedetect_agent.capture.decoder import Decoder
from edgedetect_agent.capture.frames import PADDING, Frames
from edgedetect_agent.protocols.reader import EventReader
from tests.packets import CLIENT, SERVER, START, ether

MAC = "02:00:00:00:00:07"
QUIC_2 = 0x6B3343CF
CONNECTION_ID = bytes.fromhex("8394c8f03e515708")
_QUIC = {
    1: ("38762cf7f55934b34d179ae6a4c80cadccbb7f0a", b"quic", 0xC0),
    QUIC_2: ("0dede3def700a6db819381be6e269dcbf9bd2ed9", b"quicv2", 0xD0),
}


def number(address):
    return to_number(ip_address(address))


def as_frames(raw, times):
    sizes = np.array([len(each) for each in raw])
    starts, links = sizes.cumsum() - sizes, np.ones(len(raw), int)
    return Frames(b"".join((*raw, PADDING)), starts, sizes, sizes, np.asarray(times), links)


def framed(packets):
    return [each if isinstance(each, bytes) else bytes(ether() / each) for each in packets]


def events_in(packets, batch=1000, gap=1000, reader=None):
    """The events of packets that come `gap` microseconds apart."""
    raw, reader = framed(packets), reader or EventReader()
    decoder, times = Decoder(on_payloads=reader.read), START * 10**6 + gap * np.arange(len(raw))
    for first in range(0, len(raw), batch):
        decoder.decode(as_frames(raw[first : first + batch], times[first : first + batch]))
    reader.flush()
    return reader.take()


def sent(payload, port, seq=1, sport=40000, flags="PA"):
    return IP(src=CLIENT, dst=SERVER) / TCP(sport=sport, dport=port, flags=flags, seq=seq) / payload


def answered(payload, port, seq=1):
    return IP(src=SERVER, dst=CLIENT) / TCP(sport=port, dport=40000, flags="PA", seq=seq) / payload


def udp(payload, dport, sport=40000, src=CLIENT, dst=SERVER):
    return IP(src=src, dst=dst) / UDP(sport=sport, dport=dport) / payload


def segments(stream, port, *cuts, sport=40000):
    spans = zip((0, *cuts), (*cuts, len(stream)), strict=True)
    return [
        sent(stream[start:end], port, 1 + start, sport, "PA" if end == len(stream) else "A")
        for start, end in spans
    ]


@cache
def hello(name, padding=0):
    """OpenSSL's hello as a record. With `padding`, an extension that long precedes the name."""
    outgoing, context = ssl.MemoryBIO(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    # OpenSSL 3.5 would add a post-quantum key of 1,216 bytes, and the tests choose their own sizes.
    context.set_ecdh_curve("prime256v1")
    with suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    body = outgoing.read()[9:]
    at = 35 + body[34]
    at += 4 + int.from_bytes(body[at : at + 2])
    extensions = struct.pack(">HH", 0xFAFA, padding) + b"\xa5" * padding + body[at + 2 :]
    body = body[:at] + len(extensions).to_bytes(2) + extensions
    return record(b"\1" + len(body).to_bytes(3) + body)


def record(content):
    return b"\x16\3\1" + len(content).to_bytes(2) + content


def initial_keys(version, connection_id):
    def expand(secret, label, size):
        info = struct.pack(">HB", size, 6 + len(label)) + b"tls13 " + label + b"\0"
        return HKDFExpand(hashes.SHA256(), size, info).derive(secret)

    salt, label, _ = _QUIC[version]
    extract = hmac.HMAC(bytes.fromhex(salt), hashes.SHA256())
    extract.update(connection_id)
    secret = expand(extract.finalize(), b"client in", 32)
    return [
        expand(secret, label + n, size) for n, size in ((b" key", 16), (b" iv", 12), (b" hp", 16))
    ]


def crypto_frame(stream, start, end):
    piece = stream[start:end]
    return b"\6" + struct.pack(">HH", 0x4000 | start, 0x4000 | len(piece)) + piece


def initial(frames, count=0, version=1, shown_id=CONNECTION_ID):
    """A client's Initial packet with the keys of CONNECTION_ID."""
    key, iv, header_key = initial_keys(version, CONNECTION_ID)
    frames = frames.ljust(1162, b"\0")
    header = struct.pack(">BIB", _QUIC[version][2] | 1, version, len(shown_id)) + shown_id
    header += struct.pack(">HHH", 0, 0x4000 | len(frames) + 18, count)
    sealed = AESGCM(key).encrypt((int.from_bytes(iv) ^ count).to_bytes(12), frames, header)
    mask = Cipher(algorithms.AES(header_key), modes.ECB()).encryptor().update(sealed[2:18])
    hidden = (count ^ int.from_bytes(mask[1:3])).to_bytes(2)
    return udp(bytes([header[0] ^ mask[0] & 15]) + header[1:-2] + hidden + sealed, 443)


def question(name, kind="A"):
    return DNS(id=7, qd=DNSQR(qname=name, qtype=kind))


def answer(name, *records, rcode=0):
    return DNS(id=7, qr=1, rcode=rcode, qd=DNSQR(qname=name), an=list(records)).compress()


def look_up(name, address):
    reply = answer(name, DNSRR(rrname=name, rdata=address))
    return [udp(question(name), 53), udp(reply, 40000, 53, SERVER, CLIENT)]


def lease(*options, **fields):
    message = BOOTP(chaddr=bytes.fromhex(MAC.replace(":", "")), xid=9, **fields)
    return udp(message / DHCP(options=[*options, "end"]), 67, 68)


def ipv6():
    return inet6.IPv6(src="fe80::1", dst="ff02::1")


def solicit():
    message = dhcp6.DHCP6_Solicit(trid=5)
    message /= dhcp6.DHCP6OptClientId(duid=dhcp6.DUID_LLT(lladdr=MAC))
    address = dhcp6.DHCP6OptIAAddress(addr="2001:db8::9", validlft=600)
    message /= dhcp6.DHCP6OptIA_NA(ianaopts=[address])
    return message / dhcp6.DHCP6OptClientFQDN(fqdn="Laptop.example.org")


def router_advertisement():
    message = inet6.ICMPv6ND_RA(routerlifetime=1800, prf=1, M=1)
    message /= inet6.ICMPv6NDOptSrcLLAddr(lladdr=MAC)
    message /= inet6.ICMPv6NDOptPrefixInfo(prefix="2001:db8:1::", prefixlen=64)
    return ipv6() / message / inet6.ICMPv6NDOptRDNSS(dns=["2001:db8::53"])


def smb_setup(status, flags=0):
    header = b"\xfeSMB" + struct.pack("<HHIH50x", 64, 0, status, 1)
    return b"\0\0\0\x48" + header + struct.pack("<HH4x", 9, flags)


KERBEROS_ERROR = bytes.fromhex(
    "7e2c302aa003020105a10302011ea411180f32303236303130313030303030305aa50502030a0b0ca6030201"
)
EARLY_QUIC = b"\x0d" + bytes(8) + b"Q035" + bytes(17) + b"CHLO\2\0\0\0PAD\0\4\0\0\0SNI\0\x0f\0\0\0"
EARLY_QUIC = (EARLY_QUIC + b"----old.example").ljust(1300, b"\0")


@cache
def every_kind():
    """Frames that between them reach every parser."""
    stream = hello("quic.example", 1300)[5:]
    records = DNSRR(rrname="a.example", type="CNAME", rdata="b.example"), DNSRR(rdata="192.0.2.1")
    body = b'{"method":"getwork","password":"x"}'
    post = b"POST /a?b=c HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n" % len(body)
    over_tcp = bytes(question("tcp.example"))
    return framed(
        [
            *look_up("www.example", "192.0.2.1"),
            udp(answer("a.example", *records), 40000, 53),
            udp(answer("a.local", *records), 5353, 5353),
            udp(question("a.local"), 5353, 5353),
            udp(question("wpad"), 5355),
            udp(NBNSHeader() / NBNSQueryRequest(QUESTION_NAME="NAS"), 137, 137),
            sent(len(over_tcp).to_bytes(2) + over_tcp, 53),
            *segments(hello("split.example", 1500), 443, 1400)[::-1],
            *segments(hello("other.example", 1500), 8883, 1400),
            initial(crypto_frame(stream, 1000, 3000), 1),
            initial(crypto_frame(stream, 0, 1000)),
            udp(EARLY_QUIC, 443),
            *segments(post + body, 8080, 20, len(post)),
            answered(b"HTTP/1.1 404 Not Found\r\n\r\n", 8080),
            sent(b"GET /slow HTTP/1.1\r\nHost: h\r\n", 80),
            lease(("message-type", "request"), ("hostname", "cam"), ("router", SERVER)),
            ipv6() / UDP(sport=546, dport=547) / solicit(),
            router_advertisement(),
            ipv6() / inet6.ICMPv6ND_NA(tgt="fe80::2") / inet6.ICMPv6NDOptDstLLAddr(lladdr=MAC),
            ARP(op=2, hwsrc=MAC, psrc=SERVER, pdst=CLIENT),
            IP(src=CLIENT, dst=SERVER) / ICMP() / b"a message that hides in an echo request",
            answered(b"331 Password\r\n", 21),
            answered(b"530 Login incorrect\r\n", 21, 20),
            answered(b"Password: ", 23),
            answered(b"Login incorrect\r\n", 23, 20),
            sent(b"PASS x\r\n", 110),
            answered(b"-ERR no\r\n", 110),
            sent(b"a LOGIN x y\r\n", 143),
            answered(b"a NO\r\n", 143),
            answered(b"\x20\2\0\5", 1883),
            answered(smb_setup(0xC000006D), 445),
            udp(KERBEROS_ERROR + b"\x18", 40000, 88),
            answered(bytes.fromhex("300c02010161070a013104000400"), 389),
            answered(b"\x20\0\0\2\xff\x15\4#28000Access denied", 3306),
            answered(b"E\0\0\0\x20SFATAL\0C28P01\0", 5432),
            sent(b'{"id":1,"method":"mining.subscribe","params":[]}\n', 3333),
        ]
    )
