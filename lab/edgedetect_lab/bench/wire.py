"""Two test hosts in network namespaces of their own, joined by one wire, with no route out."""

import json
import secrets
import subprocess

SENSOR, SENDER = "10.77.0.1", "10.77.0.2"
INTERFACE = "wire"


class Wire:
    """Needs root and iproute2."""

    def __init__(self) -> None:
        self.sensor, self.sender = (f"edgedetect-{secrets.token_hex(4)}" for _ in range(2))
        for name in (self.sensor, self.sender):
            subprocess.run(["ip", "netns", "add", name], check=True)
            # Without IPv6 and ARP, nothing crosses the wire but what is sent on purpose.
            switch = "/proc/sys/net/ipv6/conf/default/disable_ipv6"
            subprocess.run([*self.inside(name), "sh", "-c", f"echo 1 > {switch}"], check=False)

    def inside(self, name: str) -> list[str]:
        return ["ip", "netns", "exec", name]

    def ip(self, name: str, command: str) -> str:
        arguments = ["ip", "-n", name, *command.split()]
        return subprocess.run(arguments, check=True, capture_output=True, text=True).stdout

    def connect(self) -> None:
        peer = f"peer name {INTERFACE} netns {self.sender}"
        self.ip(self.sensor, f"link add {INTERFACE} type veth {peer}")
        for name, address in ((self.sensor, SENSOR), (self.sender, SENDER)):
            self.ip(name, f"link set {INTERFACE} address {_hardware(address)} up")
            self.ip(name, f"address add {address}/24 dev {INTERFACE}")
        self.introduce()

    def introduce(self) -> None:
        for name, other in ((self.sensor, SENDER), (self.sender, SENSOR)):
            self.ip(name, f"neigh replace {other} lladdr {_hardware(other)} dev {INTERFACE}")

    def crossed(self) -> int:
        counters = json.loads(self.ip(self.sensor, f"-j -s link show {INTERFACE}"))[0]["stats64"]
        return int(counters["rx"]["packets"] + counters["tx"]["packets"])

    def close(self) -> None:
        for name in (self.sensor, self.sender):
            subprocess.run(["ip", "netns", "delete", name], check=True)


def _hardware(address: str) -> str:
    return f"02:00:00:00:00:0{address[-1]}"
