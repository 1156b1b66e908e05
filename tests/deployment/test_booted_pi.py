"""One Pi, from the installer to a fleet. Each test goes on from where the last one left it."""

import json
import re
import socket
import subprocess
import time
from contextlib import closing

import pytest
import yaml

from edgedetect_lab.traffic.named.messages import dhcp_request
from tests.agent.harness import wait_for
from tests.deployment.controller import Controller, copy_checkout
from tests.deployment.machines import PATIENCE, SCAN, require
from tests.deployment.mirrors import give_mirrors
from tests.manual.pages import commands
from tests.monitoring.browser import chromium, click, text
from tests.monitoring.receivers import Webhook
from tests.monitoring.test_lone_live import inside

pytestmark = pytest.mark.extended

CLONE, CONFIG = "/home/pi/edgedetect", "/etc/edgedetect/agent.yaml"
EXAMPLE_RECEIVER = "ntfys://ntfy.example.org/home"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    require("dnsmasq")
    with closing(Controller(tmp_path_factory.mktemp("home"))) as controller:
        pi = controller.boot("pi")
        controller.boot("cam")
        give_mirrors(pi, "network-manager")
        copy_checkout(pi.path(CLONE))
        pi.sh(f"chown -R pi: {CLONE}")
        yield controller


@pytest.fixture
def pi(home):
    return home["pi"]


@pytest.fixture(scope="module")
def webhook(home):
    with inside(home["pi"].namespace):
        receiver = Webhook()
    with receiver:
        yield receiver


def type_in(pi, command, fails=False):
    result = pi.attempt(f"cd {CLONE}; runuser -u pi -- {command} 2>&1")
    print(f"$ {command}\n{result.stdout}")
    assert bool(result.returncode) == fails
    return result.stdout


def install(pi, options="", fails=False):
    return type_in(pi, f"sudo scripts/install {options}", fails)


def follow(pi, heading, receiver=""):
    """Types that section of the walk-through. The default route here is the test's own eth0."""
    typed = (each.replace(EXAMPLE_RECEIVER, receiver) for each in commands("one-pi.md", heading))
    return "".join(type_in(pi, command) for command in typed)


def introduce(machine, name):
    """As a gadget does when it renews its lease."""
    address = socket.inet_aton(machine.address)
    mac = bytes.fromhex(machine.sh("cat /sys/class/net/eth0/address").replace(":", ""))
    request = dhcp_request(int.from_bytes(address), name).replace(b"\2\0" + address, mac)
    with inside(machine.namespace), socket.socket(type=socket.SOCK_DGRAM) as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        client.bind((machine.address, 68))
        client.sendto(request, ("10.79.0.255", 67))


def has_its_data(pi):
    return re.search(r"kitchen-cam.*\[confirmed\]", pi.sh("edgedetect incidents"))


def test_from_one_command_to_a_notification_its_device_and_a_verdict(home, pi, webhook):
    began = time.monotonic()
    assert "eth0 can be captured" in follow(pi, "Install")
    installed = time.monotonic()
    printed = follow(pi, "Get notifications", webhook.url)
    assert "Notifications reach you" in webhook.heard
    assert f"The page is at https://{pi.address}:8780/" in printed and "secret-token" not in printed
    introduce(home["cam"], "kitchen-cam")
    home["cam"].sh("python3 -", input=SCAN.format(pi.address))
    wait_for(lambda: "PortScan from kitchen-cam" in webhook.heard, PATIENCE)
    notified = time.monotonic()
    with inside(home.network.name), chromium(pi.address) as browser:
        browser.get(re.search(r"\S+key=\S+", printed)[0])
        browser.get(re.search(r"https://\S+/incidents/\d+", webhook.heard)[0])
        click(browser, "Confirm")
        wait_for(lambda: has_its_data(pi))
        click(browser, "kitchen-cam")
        wait_for(lambda: "/devices/" in browser.current_url and "PortScan" in text(browser))
        assert home["cam"].address in text(browser)
    minutes = ((each - began) / 60 for each in (installed, notified, time.monotonic()))
    print("Minutes to the link: {:.1f}; notification: {:.1f}; verdict: {:.1f}".format(*minutes))
    assert "Traceback" not in pi.sh("journalctl --unit edgedetect-agent")
    assert pi.attempt("command -v mosquitto").returncode
    assert pi.sh(f"find {CLONE} ! -user pi") == ""
    processes = "pgrep -u edgedetect-agent | sed 's|.*|/proc/&/status|' | xargs grep -h CapEff"
    assert [int(each, 16) for each in pi.sh(processes).split()[1::2]] == [0, 0]


def test_it_keeps_a_config_and_a_second_run_changes_nothing(pi):
    config = pi.path(CONFIG)
    mine = "# Mine.\nallow: [{src: 10.79.0.200, until: 2099-06-30}]\n"
    mine += "eve: {path: /var/log/edgedetect/eve.json}\n"
    config.write_text(edited := config.read_text() + mine)
    install(pi)
    started = pi.unit("agent", "InvocationID")
    assert "Restart" not in install(pi)
    assert (config.read_text(), pi.unit("agent", "InvocationID")) == (edited, started)


def test_a_shipper_reads_the_events_and_nothing_else(home, pi):
    pi.sh("useradd --system --groups adm shipper")
    pi.sh("python3 -", input=SCAN.format(home["cam"].address))
    read = "runuser -u shipper cat /var/log/edgedetect/eve.json"
    wait_for(lambda: "PortScan" in pi.sh(read), PATIENCE)
    for secret in (CONFIG, "/var/lib/edgedetect-agent/page-password"):
        assert "Permission denied" in pi.attempt(f"runuser -u shipper cat {secret}").stderr
    assert pi.attempt(read.replace("shipper", "nobody")).returncode


def test_a_mistake_leaves_it_running(pi):
    good, started = pi.path(CONFIG).read_text(), pi.unit("agent", "InvocationID")
    assert "Run it again with sudo" in pi.attempt(f"runuser -u pi {CLONE}/scripts/install").stderr
    assert "There is no interface eth7" in install(pi, "--interface eth7", fails=True)
    assert "could cut this host off" in install(pi, "--interface eth0 --mirror-port", fails=True)
    pi.write(CONFIG, good + "captur: {}\n")
    assert "Did you mean 'capture'?" in install(pi, fails=True)
    pi.write(CONFIG, good)
    assert pi.unit("agent", "InvocationID") == started


def test_a_backup_is_restored_under_the_running_service(pi):
    save, restore = commands("backups.md", "Make a backup", "Restore a backup")
    pi.sh("mkdir -p /media/usb")
    type_in(pi, save)
    pi.sh("edgedetect label dismiss 1")
    assert not has_its_data(pi)
    before = pi.unit("agent", "NRestarts")
    assert "Restored" in type_in(pi, restore)
    assert has_its_data(pi) and "kitchen-cam" in pi.sh("edgedetect devices")
    state = "/var/lib/edgedetect-agent"
    assert pi.sh(f"ls {state}/before-restore") and not pi.sh(
        f"find {state} -name '*.db*' -user root"
    )
    count = len(pi.sh("edgedetect incidents --json").splitlines())
    pi.sh("python3 -", input=SCAN.format("10.79.0.1"))
    wait_for(lambda: len(pi.sh("edgedetect incidents --json").splitlines()) > count, PATIENCE)
    assert (pi.unit("agent", "NRestarts"), pi.unit("agent", "ActiveState")) == (before, "active")


def test_the_scapy_backend_gets_a_higher_limit_for_its_buffer(pi):
    """A container may not change that limit, so here it stays in its file, and doctor says so."""
    good, limit = pi.path(CONFIG).read_text(), pi.path("/etc/sysctl.d/60-edgedetect.conf")
    capture = {"interface": "eth0", "backend": "scapy", "buffer_mb": 1024}
    pi.write(CONFIG, yaml.safe_dump(yaml.safe_load(good) | {"capture": capture}))
    install(pi)
    assert f"net.core.rmem_max={1 << 30}" in pi.sh("edgedetect doctor --seconds 0.5")
    assert limit.read_text().endswith(f"net.core.rmem_max = {1 << 30}\n")
    pi.write(CONFIG, good)
    install(pi)
    assert not limit.exists()


def test_a_hung_daemon_is_reported_and_then_restarted(pi, webhook):
    hung = pi.unit("agent", "MainPID")
    pi.sh(f"kill -STOP {hung}")
    wait_for(lambda: "not capturing" in webhook.heard, PATIENCE)
    wait_for(lambda: re.search("Over: .*not capturing", webhook.heard), PATIENCE)
    assert "Watchdog timeout" in pi.sh("journalctl --unit edgedetect-agent")
    assert pi.unit("agent", "MainPID") not in (hung, "0") and has_its_data(pi)


def test_an_upgrade_that_fails_goes_back_and_a_sound_one_stays(pi):
    project, command = (
        pi.path(f"{CLONE}/{name}") for name in ("pyproject.toml", "edgedetect/commands/agent.py")
    )
    project.write_text(re.sub(r'(?m)^version = ".*"', 'version = "99.0"', project.read_text()))
    sound = command.read_text()
    command.write_text(sound.replace("Agent(settings,", "Agent(None,"))
    install(pi, fails=True)
    assert "99.0" not in pi.sh("edgedetect --version")
    assert pi.unit("agent", "ActiveState") == "active"
    command.write_text(sound)
    install(pi)
    assert "99.0" in pi.sh("edgedetect --version") and has_its_data(pi)


def test_networkmanager_leaves_a_mirror_port_alone_until_it_is_uninstalled(home, pi):
    def addresses():
        return pi.sh("ip -oneline address show dev eth1; ip -6 route show dev eth1")

    def frames_sent():
        return json.loads(pi.sh("ip -json -stats link show eth1"))[0]["stats64"]["tx"]["packets"]

    pi.plug("eth1", "mirror", bridged=False)
    home.network.ip("address add 10.80.0.1/24 dev mirror")
    home.network.ip("address add fd80::1/64 dev mirror nodad")
    options = "--keep-in-foreground --conf-file=/dev/null --port=0 --interface=mirror --pid-file= "
    options += "--leasefile-ro --dhcp-range=10.80.0.9,10.80.0.9 --dhcp-range=fd80::,ra-only "
    options += "--ra-param=mirror,4 --no-ping"
    router = subprocess.Popen([*home.network.inside, "dnsmasq", *options.split()])
    try:
        pi.sh("apt-get update -qq; apt-get install -qq --no-install-recommends network-manager")
        pi.sh("nm-online -s; nmcli connection add type ethernet ifname eth1")
        wait_for(lambda: "10.80.0.9" in addresses() and "fd80:" in addresses(), PATIENCE)

        install(pi, "--interface eth1 --mirror-port")
        assert addresses() == "" and "# Mine." in pi.path(f"{CONFIG}.before").read_text()
        pi.sh("ip link set eth1 arp on down; sysctl -w net.ipv6.conf.eth1.disable_ipv6=0")
        pi.sh("ethtool -K eth1 gro on")
        pi.pull_the_plug()
        wait_for(lambda: pi.unit("agent", "ActiveState") == "active", PATIENCE)
        sent = frames_sent()
        # The host would otherwise answer on this port for the address of its other one.
        home.network.ip(f"route add {pi.address} dev mirror")
        with inside(home.network.name), pytest.raises(OSError):
            socket.create_connection((pi.address, 22), 10)
        home.network.ip(f"route delete {pi.address} dev mirror")
        assert (addresses(), frames_sent()) == ("", sent)
        assert "eth1:unmanaged" in pi.sh("nmcli --terse --fields DEVICE,STATE device")
        assert "generic-receive-offload: off" in pi.sh("ethtool -k eth1")
        assert pi.unit("mirror@eth1", "Result") == "success"
        pi.sh("nm-online -s --timeout 5")
        with inside(home.network.name):
            socket.create_connection((pi.address, 22), 10).close()

        follow(pi, "Upgrade or remove")
        assert pi.attempt("pgrep -u edgedetect-agent").returncode == 1
        assert pi.sh("find /opt /usr/local /var/cache /etc/systemd -path '*edgedetect*'") == ""
        wait_for(lambda: "10.80.0.9" in addresses() and "fd80:" in addresses(), PATIENCE)
    finally:
        router.terminate()
        router.wait()
        home.network.ip("link delete mirror")
    install(pi, "--interface eth0")
    assert has_its_data(pi)


def test_an_inventory_with_no_server_adds_to_each_hosts_settings(home, pi):
    home.stage("bookworm-amd64")
    home.variables["edgedetect_agent_config"] = {"allow": [{"src": "10.79.0.201"}]}
    own = {"edgedetect_agent_config": {"capture": {"interface": "eth0"}}}
    hosts = {name: {"ansible_host": each.address, **own} for name, each in home.machines.items()}
    home.groups["edgedetect_agents"] = hosts
    home.play("site")
    assert not home.keys.exists() and "key=" in home["cam"].sh("edgedetect page")
    allowed = yaml.safe_load(pi.path(CONFIG).read_text())["allow"]
    assert [each["src"] for each in allowed] == ["10.79.0.200", "10.79.0.201"]
    assert home.play("site") == {"pi": 0, "cam": 0}
    assert "set up from an inventory" in install(pi, fails=True)


def test_it_becomes_a_fleets_server_with_all_its_data_and_no_share(home, pi, webhook):
    home.groups["edgedetect_server"] = {"pi": {}}
    home.boot("third", "agents", edgedetect_agent_config={"capture": {"interface": "eth0"}})
    home.play("site")
    assert "holds no key share" in home.said
    assert [node["holds"] for node in home.nodes().values()] == [False] * 3
    assert has_its_data(pi) and webhook.url in pi.path(CONFIG).read_text()
    wait_for(lambda: "kitchen-cam" in json.dumps(home.fleet("incidents", "pi")), PATIENCE)
    pages = re.findall(r"The page is at (\S+)", pi.sh("edgedetect page"))
    assert pages == [f"https://{pi.address}:8780/", "http://127.0.0.1:8781/"]

    home.play("site", server_may_hold_share=True)
    assert "tolerates one compromised node fewer" in home.said
    assert [node["holds"] for node in home.train()["nodes"]] == [True] * 3


def test_the_server_goes_on_when_its_agent_is_revoked(home, pi):
    home.play("revoke", nodes="pi")
    home.play("site", "--limit", "pi")
    assert sorted(home.nodes()) == ["cam", "third"]
    assert "fleet" not in yaml.safe_load(pi.path(CONFIG).read_text()) and has_its_data(pi)


def test_purging_leaves_nothing(pi):
    install(pi, "--uninstall --purge")
    assert pi.sh("find /etc /opt /usr/local /var -path '*edgedetect*'") == ""
    assert pi.attempt("getent passwd | grep edgedetect").stdout == ""
