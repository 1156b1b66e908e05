"""The classic BPF programs that tell the kernel which frames to hand over, and how much of each."""

import ctypes
import errno
import socket
import struct
from collections.abc import Sequence
from typing import NamedTuple

from edgedetect_agent.capture.frames import MAX_FRAME_BYTES
from edgedetect_agent.capture.link_types import ETHERNET, IPV4_TYPE, IPV6_TYPE, RAW_IP
from edgedetect_agent.capture.packets import TCP, UDP
from edgedetect_shared.errors import UserError

# What is kept of a frame in the middle of a transfer. With the ring's own header it makes 256.
BULK_BYTES = 174
# No shorter frame is cut. That also keeps every load in bounds, where one outside would drop it.
_LEAST_BULK_BYTES = 1000
_ATTACH_FILTER, _PCAP_RAW_IP, _PCAP_ERROR_BYTES, _UNKNOWN_NETMASK = 26, 12, 256, 0xFFFF_FFFF
_INSTRUCTION = struct.Struct("HBBI")
_LENGTH, _HALF, _BYTE, _HALF_AT_X, _BYTE_AT_X = 0x80, 0x28, 0x30, 0x48, 0x50
_SET_X, _X_FROM_IPV4, _ADD_X, _AND, _SHIFT_RIGHT, _COPY_TO_X = 0x01, 0xB1, 0x0C, 0x54, 0x74, 0x07
_JUMP, _EQUALS, _ABOVE, _HAS_BITS, _RETURN = 0x05, 0x15, 0x25, 0x45, 0x06


class Instruction(NamedTuple):
    code: int
    if_true: int
    if_false: int
    value: int


class _Compiled(ctypes.Structure):
    _fields_ = (("length", ctypes.c_uint), ("instructions", ctypes.c_void_p))


# A label, or an operation with its value and the labels to which it jumps if true and if false.
_Line = str | tuple[int, int] | tuple[int, int, str, str]

# Keeps the bulk of downloads and file transfers from filling the ring. A frame is cut if it is
# long and comes from port 443, or is a TCP segment that neither begins nor ends a message.
_CUT_BULK: Sequence[_Line] = (
    *((_LENGTH, 0), (_ABOVE, _LEAST_BULK_BYTES, "", "whole")),
    *((_HALF, 12), (_EQUALS, IPV6_TYPE, "", "ipv4")),
    *((_SET_X, 40), (_BYTE, 20), (_EQUALS, TCP, "tcp", "not tcp")),
    *("ipv4", (_EQUALS, IPV4_TYPE, "", "whole"), (_HALF, 20), (_HAS_BITS, 0x1FFF, "cut", "")),
    *((_X_FROM_IPV4, 14), (_BYTE, 23), (_EQUALS, TCP, "tcp", "")),
    *("not tcp", (_EQUALS, UDP, "", "whole"), (_HALF_AT_X, 14), (_EQUALS, 443, "cut", "whole")),
    *("tcp", (_HALF_AT_X, 14), (_EQUALS, 443, "cut", ""), (_EQUALS, 53, "whole", "")),
    *((_HALF_AT_X, 16), (_EQUALS, 443, "whole", ""), (_EQUALS, 80, "whole", "")),
    # The push flag ends a message.
    *((_BYTE_AT_X, 27), (_HAS_BITS, 0x08, "whole", "")),
    # A handshake record, a JSON object or a capital letter may begin one.
    *((_BYTE_AT_X, 26), (_AND, 0xF0), (_SHIFT_RIGHT, 2), (_ADD_X, 0), (_COPY_TO_X, 0)),
    *((_BYTE_AT_X, 14), (_EQUALS, 0x16, "whole", ""), (_EQUALS, ord("{"), "whole", "")),
    *((_ABOVE, ord("Z"), "cut", ""), (_ABOVE, ord("A") - 1, "whole", "cut")),
    *("cut", (_RETURN, BULK_BYTES)),
    *("whole", (_RETURN, MAX_FRAME_BYTES)),
)


def cutting_bulk(wanted: Sequence[Instruction], link_type: int) -> list[Instruction]:
    """Goes on to choose a length wherever `wanted` accepts a frame. An empty one accepts all."""
    program = [
        Instruction(_JUMP, 0, 0, len(wanted) - index - 1)
        if each.code == _RETURN and each.value
        else each
        for index, each in enumerate(wanted)
    ]
    return program + _assemble(_CUT_BULK if link_type == ETHERNET else _CUT_BULK[-1:])


def attach(packet_socket: socket.socket, program: Sequence[Instruction]) -> None:
    code = ctypes.create_string_buffer(b"".join(_INSTRUCTION.pack(*each) for each in program))
    described = struct.pack("HP", len(program), ctypes.addressof(code))
    packet_socket.setsockopt(socket.SOL_SOCKET, _ATTACH_FILTER, described)


def compile_filter(expression: str, interface: str, link_type: int) -> list[Instruction]:
    """Raises ENETDOWN if the expression can be compiled only once the interface is up."""
    pcap = _libpcap()
    handle = pcap.pcap_open_dead(_PCAP_RAW_IP if link_type == RAW_IP else link_type, 65_535)
    program = _compile(pcap, handle, expression)
    if link_type != ETHERNET or "vlan" not in expression:
        return program
    # The kernel takes the outer tag out of a frame before any filter sees it. Only for a live
    # handle does libpcap look for the tag where the kernel has put it.
    problem = ctypes.create_string_buffer(_PCAP_ERROR_BYTES)
    if not (handle := pcap.pcap_open_live(interface.encode(), 65_535, 0, 0, problem)):
        text = problem.value.decode(errors="replace")
        raise OSError(errno.ENETDOWN if "not up" in text else errno.EINVAL, text)
    return _compile(pcap, handle, expression)


def _compile(pcap: ctypes.CDLL, address: int, expression: str) -> list[Instruction]:
    handle, compiled = ctypes.c_void_p(address), _Compiled()
    result, netmask = ctypes.byref(compiled), ctypes.c_uint32(_UNKNOWN_NETMASK)
    try:
        if pcap.pcap_compile(handle, result, expression.encode(), 1, netmask):
            reason = pcap.pcap_geterr(handle).decode(errors="replace")
            raise UserError(
                f"capture.filter {expression!r} is not a valid filter ({reason}). See `man "
                "pcap-filter`."
            )
        code = ctypes.string_at(compiled.instructions, compiled.length * _INSTRUCTION.size)
        pcap.pcap_freecode(result)
    finally:
        pcap.pcap_close(handle)
    return [Instruction(*fields) for fields in _INSTRUCTION.iter_unpack(code)]


def _libpcap() -> ctypes.CDLL:
    # Debian's name for it, and then everybody else's.
    for name in ("libpcap.so.0.8", "libpcap.so.1"):
        try:
            pcap = ctypes.CDLL(name)
        except OSError:
            continue
        pcap.pcap_open_dead.restype = pcap.pcap_open_live.restype = ctypes.c_void_p
        pcap.pcap_geterr.restype = ctypes.c_char_p
        return pcap
    raise UserError("capture.filter needs libpcap. Install libpcap0.8.")


def _assemble(lines: Sequence[_Line]) -> list[Instruction]:
    places: dict[str, int] = {}
    operations: list[tuple[int, int] | tuple[int, int, str, str]] = []
    for line in lines:
        if isinstance(line, str):
            places[line] = len(operations)
        else:
            operations.append(line)
    program = []
    for following, operation in enumerate(operations, start=1):
        labels = operation[2:] or ("", "")
        if_true, if_false = (places[label] - following if label else 0 for label in labels)
        program.append(Instruction(operation[0], if_true, if_false, operation[1]))
    return program
