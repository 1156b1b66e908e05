"""Count an interface's packets with scapy's `sniff`, and print the count at each marker."""

import sys
from itertools import count
from typing import Any

from scapy.layers.inet import UDP
from scapy.sendrecv import sniff

if __name__ == "__main__":
    packets, marker_port = count(1), int(sys.argv[2])

    def heard(packet: Any) -> None:
        total = next(packets)
        if UDP in packet and packet[UDP].dport == marker_port:
            print(total, flush=True)

    sniff(iface=sys.argv[1], prn=heard, store=False)
