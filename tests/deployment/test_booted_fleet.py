"""One fleet's life under the real playbooks. Each test goes on from where the last one left it."""

import csv
import json
import re
import shutil
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import pytest
import yaml

from edgedetect_admin import authority
from tests.agent.harness import wait_for
from tests.deployment.controller import ROOT, Controller
from tests.deployment.cron import Cron
from tests.deployment.machines import PATIENCE, SCAN, run
from tests.deployment.mirrors import MIRRORS, load
from tests.manual.pages import Terminal, blocks, commands
from tests.monitoring.test_lone_live import inside

pytestmark = pytest.mark.extended

PASSWORD = "kept-out-of-logs"
PAGE = "first-fleet.md"
# What the test's fleet calls the hosts of that page, in the order in which they boot.
HOSTS = {"server": "server", "kitchen": "pi1", "office": "pi2", "shop": "pi3"}


def provision(fleet):
    """As the page says. pi2 watches a mirror of pi3's port; the others sit on plain ports."""
    inventory = yaml.safe_load(*blocks(PAGE, language="yaml"))
    fleet.variables |= inventory.pop("all")["vars"]
    del fleet.variables["edgedetect_controller_python"]
    ours = {"kitchen": "pi1", "site.yml": "site.yml -vvv --diff"}
    for group, content in inventory.items():
        for name, variables in content["hosts"].items():
            example = variables.pop("ansible_host")
            system = "trixie-amd64" if name == "shop" else "bookworm-amd64"
            kind = group.removeprefix("edgedetect_")
            ours[example] = fleet.boot(HOSTS[name], kind, system=system, **variables).address
    fleet.groups["edgedetect_server"]["server"]["edgedetect_aggregator_config"] = {
        "notify": {"urls": [f"json://user:{PASSWORD}@127.0.0.1:9/"]},
        "training": {"max_rounds": 5},
    }
    fleet["pi2"].plug("eth1", "mirror", bridged=False)
    fleet["pi3"].mirror_to("mirror")
    fleet.cron = Cron(fleet.folder / "crontabs")
    ours["ansible-playbook schedule"] = f"{fleet.cron.prefix} ansible-playbook schedule"
    ours["ssh "] = f"ssh -i {fleet.folder}/key {fleet.variables['ansible_ssh_common_args']} "
    fleet.terminal = Terminal(fleet.checkout, ours, PYTHONPATH="", **fleet.ansible_settings)
    fleet.terminal.follow(PAGE, "Prepare your computer")
    (fleet.checkout / "ansible/fleet").symlink_to(fleet.keys)
    fleet.stage("bookworm-amd64", "trixie-amd64")
    fleet.output = follow(fleet, "Set up the fleet")


def follow(fleet, heading):
    with inside(fleet.network.name):
        return fleet.terminal.follow(PAGE, heading)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with closing(Controller(tmp_path_factory.mktemp("fleet"))) as controller:
        provision(controller)
        yield controller


def findings(machine):
    found = json.loads(machine.attempt("edgedetect doctor --json --seconds 0.5").stdout)
    return {(each["check"], each["level"]): each["text"] for each in found}


def connections(fleet, name):
    """Of that host to the server's broker."""
    listing = f"ss -Htn state established sport = :8883 dst {fleet[name].address}"
    return len(fleet["server"].sh(listing).splitlines())


def starts(fleet):
    show = "systemctl show --value --property InvocationID 'edgedetect-*'"
    return {name: sorted(machine.sh(show).split()) for name, machine in fleet.machines.items()}


def test_no_secret_is_in_a_log_or_in_the_wrong_hands(fleet):
    secrets = {"authority": (fleet.keys / "ca.key").read_text().splitlines()[2]}
    for path in fleet.keys.glob("bundles/*/identity.json"):
        secrets[path.parent.name] = json.loads(path.read_text())["seed"]
    keys = [path.read_text().splitlines()[2] for path in fleet.keys.glob("bundles/*/key.pem")]
    logs = fleet.output + "".join(each.sh("journalctl") for each in fleet.machines.values())
    assert [each for each in (PASSWORD, *secrets.values(), *keys) if each in logs] == []
    # A share travels as lines of base64, and nothing else in the run does.
    assert "Hand it over" in logs and not re.search(r"(^|\s|\\n)[\w+/]{76}(\n|\\n)", logs)
    assert list(fleet.keys.glob("bundles/*/share")) == []
    for name, machine in fleet.machines.items():
        others = {*secrets} - {"aggregator" if name == "server" else name}
        patterns = "".join(f"{secrets[each]}\n" for each in others)
        search = "grep -rlFf - /etc /var/lib /var/tmp /tmp /home /root"
        assert machine.attempt(search, input=patterns).stdout == ""
        shares = machine.sh("find /etc /var/lib/edgedetect-* /home /tmp -name 'share*'").split()
        assert {Path(each).parent.name for each in shares} == (
            set() if name == "server" else {"no-backup"}
        )
    read = "runuser -u edgedetect-agent cat /etc/edgedetect/agent/key.pem"
    assert "Permission denied" in fleet["pi1"].attempt(read).stderr


def test_the_services_are_confined(fleet):
    for name, machine in fleet.machines.items():
        for unit in machine.path("/etc/systemd/system").glob("edgedetect-*.service"):
            assert unit.read_text() == (ROOT / "systemd" / unit.name).read_text()
            running = unit.name.replace("@", "@eth1")
            rating = machine.sh(f"systemd-analyze security --threshold 20 {running}")
            print(name, rating.splitlines()[-1])
    processes = "pgrep -u edgedetect-agent | sed 's|.*|/proc/&/status|' | xargs grep -h CapEff"
    assert [int(each, 16) for each in fleet["pi1"].sh(processes).split()[1::2]] == [0, 0]
    listening = {line.split()[3] for line in fleet["server"].sh("ss -Hltn").splitlines()}
    ports = {each.rpartition(":")[2] for each in listening if not each.startswith("127.0.0.1")}
    assert ports == {"22", "8883"} and "127.0.0.1:1883" not in listening


def test_a_scan_becomes_an_incident_at_the_aggregator(fleet):
    fleet["pi1"].sh("python3 -", input=SCAN.format(fleet["pi3"].address))

    def reporters():
        scans = [e for e in fleet.fleet("incidents") if e["alert"]["category"] == "PortScan"]
        return {each["host"] for each in scans}

    wait_for(lambda: reporters() == {"pi1", "pi2", "pi3"}, PATIENCE)
    assert fleet["pi1"].address in fleet["pi2"].sh("edgedetect incidents")
    assert fleet["pi1"].address in json.dumps(fleet.fleet("incidents"))


def test_a_node_on_a_plain_port_shows_as_blind(fleet):
    wait_for(lambda: "blind" in str(fleet.nodes()["pi1"]["problems"]), PATIENCE)
    assert fleet.nodes()["pi2"]["problems"] == []


def test_a_confirmed_incident_trains_the_model_as_the_first_page_says(fleet):
    before = fleet.fleet("status")
    assert fleet.terminal.printed["edgedetect fleet status"].count("up to date") == 3
    scan, listing = commands(PAGE, "Raise a test incident")
    with inside(fleet.network.name):
        fleet.terminal.run(scan)
        ours = re.compile(r"pi1 .* PortScan +10.79.0.1 ")
        wait_for(lambda: ours.search(fleet.terminal.run(listing)), PATIENCE)
    print(follow(fleet, "Train the model"))
    assert "[confirmed]" in fleet["pi1"].sh("edgedetect incidents")
    assert "http://127.0.0.1:8780/" in follow(fleet, "Open the fleet's page")
    wait_for(lambda: fleet.fleet("status")["phase"] == "resting", PATIENCE)
    assert fleet.fleet("status")["step"] >= before["step"] + 5
    assert fleet.train()["model"] != before["model"]


def test_a_second_run_changes_nothing(fleet):
    before = starts(fleet)
    for options in ([], ["--check"]):
        assert fleet.play("site", *options) == dict.fromkeys(fleet.machines, 0)
    assert starts(fleet) == before


def test_a_bad_config_never_replaces_a_good_one(fleet):
    config, before = fleet["pi1"].path("/etc/edgedetect/agent.yaml"), starts(fleet)
    good = config.read_text()
    fleet.play("site", "--limit", "pi1", fails=True, agent_config={"captur": {}})
    assert "unknown key 'captur'. Did you mean 'capture'?" in fleet.said
    assert (config.read_text(), starts(fleet)) == (good, before)


def test_rebooted_unplugged_and_frozen_agents_come_back(fleet):
    frozen, rebooted = fleet["pi1"], fleet["pi2"]
    frozen.sh("systemctl kill --signal STOP edgedetect-agent")
    rebooted.sh("ethtool -K eth1 gro on; ip link set eth1 down")
    assert ("capture", "failed") in findings(rebooted)
    boot = rebooted.sh("cat /proc/sys/kernel/random/boot_id")
    rebooted.attempt("systemctl reboot")
    fleet["pi3"].pull_the_plug()
    again = f"! grep -q {boot} /proc/sys/kernel/random/boot_id && systemctl is-active"
    wait_for(lambda: not rebooted.attempt(f"{again} edgedetect-agent").returncode, PATIENCE)
    assert {("capture", "ok"), ("offloads", "ok")} <= findings(rebooted).keys()
    wait_for(lambda: frozen.unit("agent", "NRestarts") == "1", PATIENCE)
    wait_for(lambda: ("service", "warning") in findings(frozen), PATIENCE)
    assert "Watchdog timeout" in frozen.sh("journalctl --unit edgedetect-agent")
    fleet.train()


def test_a_stop_is_clean_and_stores_what_is_open(fleet):
    machine = fleet["pi1"]
    machine.sh("python3 -", input=SCAN.format(fleet["server"].address))
    machine.sh("systemctl stop edgedetect-agent")
    assert machine.unit("agent", "Result") == "success"
    last = json.loads(machine.sh("tail -n1 /var/lib/edgedetect-agent/eve.json"))
    assert last["event_type"] == "incident_end"
    assert ("service", "failed") in findings(machine)
    fleet.play("doctor", "--limit", "pi1", fails=True)
    machine.sh("systemctl start edgedetect-agent")


def test_a_fourth_agent_joins_once_its_cloned_card_is_wiped(fleet):
    shutil.copytree(fleet.keys, fleet.folder / "backup")
    before, model = starts(fleet), fleet.fleet("status")["model"]
    clone = fleet.boot("pi4", "agents")
    shutil.copytree(fleet["pi1"].path("/etc/edgedetect"), clone.path("/etc/edgedetect"))
    fleet.play("add-node", nodes="pi4", fails=True)
    assert "identity of pi1, so its SD card was cloned" in fleet.said
    fleet.play("uninstall", "--limit", "pi4", purge=True)
    fleet.play("add-node", nodes="pi4")
    assert before.items() <= starts(fleet).items()
    assert fleet.fleet("status")["model"] == model
    fleet.train()
    assert [node["holds"] for node in fleet.nodes().values()] == [True] * 4


def test_a_revoked_agent_is_shut_out_at_once(fleet):
    model = fleet.fleet("status")["model"]
    assert connections(fleet, "pi2") == 1
    fleet.play("revoke", nodes="pi2", tolerate=0)
    assert "refuses" in findings(fleet["pi2"])["broker", "failed"]
    wait_for(lambda: connections(fleet, "pi2") == 0, 5)
    assert fleet["pi2"].unit("agent", "ActiveState") == "active"
    assert sorted(fleet.nodes()) == ["pi1", "pi3", "pi4"]
    assert fleet.fleet("status")["model"] == model
    fleet.train()


def test_the_keys_are_restored_from_an_old_backup(fleet):
    shutil.rmtree(fleet.keys)
    fleet.play("site", fails=True)
    assert "Put your backup there" in fleet.said and not fleet.keys.exists()
    shutil.copytree(fleet.folder / "backup", fleet.keys)
    fleet.play("site", fails=True)
    assert "Run restore.yml first" in fleet.said
    roster = fleet.fleet("status")["roster"]
    fleet.play("restore")
    fleet.play("site")
    assert "pi2 is revoked" in fleet.said
    assert ("broker", "failed") in findings(fleet["pi2"])
    assert fleet.train()["roster"] == roster


def test_cron_rotates_an_old_key_and_keeps_the_model(fleet):
    before, log = fleet.fleet("status"), fleet.folder / "rotation.log"
    follow(fleet, "Keep the key fresh")
    assert fleet.terminal.not_run(PAGE) == []
    book = json.loads((fleet.keys / "fleet.json").read_text())
    book["key_dealt"] -= 31 * 86_400
    (fleet.keys / "fleet.json").write_text(json.dumps(book))
    table, soon = fleet.cron.table(), datetime.now() + timedelta(seconds=70)
    assert "\n17 12 * * * " in table
    table = table.replace("17 12 * * *", f"{soon.minute} * * * *")
    fleet.cron.replace_table(f"ANSIBLE_HOME={fleet.folder}/cron\n{table}")
    with fleet.cron.running(fleet.network.inside):
        wait_for(lambda: log.exists() and "PLAY RECAP" in log.read_text(), 3 * PATIENCE)
    assert "fatal:" not in log.read_text()
    after = fleet.fleet("status")
    assert (after["roster"], after["model"]) == (before["roster"] + 1, before["model"])
    assert list(fleet.keys.glob("bundles/*/share")) == []
    fleet.train()


def test_a_rerun_renews_a_certificate_and_applies_the_boot_options(fleet, monkeypatch):
    machine, bundle = fleet["pi1"], fleet.keys / "bundles/pi1"
    monkeypatch.setattr(authority, "CERTIFICATE_LIFE", timedelta(days=100))
    issuer = authority.Authority(
        (fleet.keys / "ca.key").read_bytes(), (bundle / "ca.pem").read_bytes()
    )
    ageing = issuer.issue("pi1", (bundle / "key.pem").read_bytes()).public_bytes(authority.PEM)
    for folder in (bundle, machine.path("/etc/edgedetect/agent")):
        (folder / "cert.pem").write_bytes(ageing)
    assert "expires in 99 days" in findings(machine)["certificate", "warning"]
    machine.write("/boot/firmware/cmdline.txt", "console=tty1 rootwait\n")
    machine.write("/boot/firmware/config.txt", "[pi5]\narm_boost=1\n")
    machine.path("/boot/firmware/overlays").mkdir(exist_ok=True)
    boot = machine.sh("cat /proc/sys/kernel/random/boot_id")
    options = {"agent_memory_cgroup": True, "agent_ina219": True, "agent_reboot": True}
    fleet.play("site", "--limit", "server,pi1", **options)
    assert ("certificate", "warning") not in findings(machine)
    assert machine.sh("cat /proc/sys/kernel/random/boot_id") != boot
    assert fleet.play("site", "--limit", "pi1", **options) == {"pi1": 0}
    firmware = machine.path("/boot/firmware")
    assert (firmware / "cmdline.txt").read_text() == "console=tty1 rootwait cgroup_enable=memory\n"
    assert "[all]\ndtoverlay=edgedetect-ina219\n" in (firmware / "config.txt").read_text()
    sensor = "/boot/firmware/overlays/edgedetect-ina219.dtbo /fragment@0/__overlay__/ina219@40"
    assert machine.sh(f"fdtget {sensor} shunt-resistor") == "100000"


def test_measurements_are_collected(fleet):
    fleet.play("collect", "--limit", "server,pi1", measure="--seconds 0.2")
    folder = fleet.folder / "collected"
    with (folder / "costs.csv").open() as file:
        assert {row["node"] for row in csv.DictReader(file)} == {"pi1", "pi2", "pi3", "pi4"}
    assert json.loads((folder / "status.json").read_text())["step"] == fleet.fleet("status")["step"]
    assert "pi4" in (folder / "report/report.html").read_text()
    assert "median_seconds" in json.dumps(json.loads((folder / "measure-pi1.json").read_text()))


def test_an_experiment_leaves_the_fleet_untouched(fleet, data):
    def detecting():
        return {name: node["facts"]["model"] for name, node in fleet.nodes().items()}

    before = starts(fleet), detecting(), fleet.fleet("status")["model"]
    train, test = (next(data.glob(f"flows/cic2017-{part}*")) for part in ("train", "test"))
    settings = {"data": str(train), "test": str(test), "split": "dirichlet:0.5", "rounds": 20}
    fleet.play("experiment", **{f"experiment_{name}": each for name, each in settings.items()})
    folder = fleet.folder / "experiments/experiment"
    costs = json.loads((folder / "run.json").read_text())["costs"]
    assert {each["node"] for each in costs} == {"pi1", "pi3", "pi4"}
    scores = json.loads(fleet.edgedetect("evaluate", folder / "trained.model", test))
    print(f"The experiment's accuracy: {scores['accuracy']:.3f}")
    assert scores["accuracy"] > 0.9
    assert "pi4" in (folder / "report/report.html").read_text()
    assert (starts(fleet), detecting(), fleet.fleet("status")["model"]) == before
    for machine in fleet.machines.values():
        assert machine.sh("find /etc /var/lib -path '*edgedetect*' -name '*lab-*'") == ""


def test_a_site_trains_through_its_bridge_with_a_holder_server(fleet):
    """That host takes its packages from its own apt source, and is the site's broker too."""
    vault = fleet.boot("vault", "holders", "bridges", edgedetect_offline=False)
    stage = load(ROOT / "ansible/stage.py")
    archive = stage.stage_packages(fleet.folder / "staged", "bookworm-amd64", *MIRRORS)
    run("tar", "-xf", archive, "-C", vault.path("/srv"))
    vault.write("/etc/apt/sources.list", "deb [trusted=yes] file:/srv ./\n")
    site = ["pi2", "pi3", "pi4"]
    for name in site:
        fleet.groups["edgedetect_agents"][name]["edgedetect_bridge"] = "vault"
    fleet.play("add-node", nodes=",".join(["vault", *site]))
    assert [connections(fleet, name) for name in site] == [0, 0, 0]
    fleet.train()
    assert fleet.nodes()["vault"]["holds"]
    fleet.play("revoke", nodes="pi2", tolerate=0)
    assert vault.address in findings(fleet["pi2"])["broker", "failed"]
    fleet.train()


def test_an_upgrade_goes_in_batches_and_stops_at_a_failure(fleet):
    def releases():
        hosts = [name for name in fleet.machines if name != "pi2"]
        return {name: fleet[name].sh("edgedetect --version").split()[-1] for name in hosts}

    project, old = fleet.checkout / "pyproject.toml", releases()
    project.write_text(re.sub(r'(?m)^version = ".*"', 'version = "99.0"', project.read_text()))
    command = fleet.checkout / "edgedetect/commands/agent.py"
    sound, model = command.read_text(), fleet.fleet("status")["model"]
    command.write_text(sound.replace("Agent(settings,", "Agent(None,"))
    fleet.play("upgrade", fails=True)
    assert releases() == old | {"server": "99.0"}
    assert fleet["pi1"].unit("agent", "ActiveState") == "active"
    assert fleet["pi3"].sh("ls /opt/edgedetect/releases").count("99.0") == 0
    command.write_text(sound)
    fleet.play("upgrade", batch=3)
    assert set(releases().values()) == {"99.0"}
    assert len(fleet["pi1"].sh("ls /opt/edgedetect/releases").split()) == 2
    assert fleet.fleet("status")["model"] == model
    fleet.train()


def test_uninstalling_keeps_the_state_unless_told_to_purge(fleet):
    fleet.play("uninstall", "--limit", "pi1")
    assert fleet["pi1"].attempt("pgrep -u edgedetect-agent").returncode == 1
    assert fleet["pi1"].path("/var/lib/edgedetect-agent/eve.json").exists()
    fleet.play("uninstall", purge=True)
    for machine in fleet.machines.values():
        assert machine.sh("find /etc /opt /usr/local /var/lib -path '*edgedetect*'") == ""
        assert machine.attempt("getent passwd | grep edgedetect").stdout == ""
        assert machine.attempt("pgrep 'edgedetect|mosquitto'").stdout == ""
