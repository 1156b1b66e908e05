"""The broker's settings, as the playbooks write them, on the Mosquitto of Debian unstable.

From version 2.1 on, the topic rules are loaded through a plugin.
"""

import re
import shutil

import pytest
import yaml

from edgedetect_admin import changes
from edgedetect_shared.protocol.roster import BROKER
from tests.deployment.controller import ROOT, TOOLS
from tests.deployment.machines import debian, require, run, unpack_packages
from tests.deployment.test_doctor import broker_finding
from tests.federation.keys import dealer
from tests.federation.live import LiveFleet, connected, drain

ENTER = 'mkdir -p "$0$1"; mount --bind "$1" "$0$1"; mount --rbind /dev "$0/dev"; shift; '
ENTER += 'exec chroot "$0" "$@"'


def deliver_listener(root, fleet, target):
    """Runs the role's own two tasks, of which the first looks for the plugin under `root`."""
    tasks = yaml.safe_load((ROOT / "ansible/roles/edgedetect/tasks/bundle.yml").read_text())[-2:]
    look = tasks[0]["ansible.builtin.stat"]
    look["path"] = f"{root}{look['path']}"
    variables = {
        "ansible_facts": {"edgedetect": {"architecture": run("dpkg", "--print-architecture")}},
        "_edgedetect_is_broker": True,
        "_edgedetect_folder": str(fleet.folder.path),
        "_edgedetect_bundle": str(target),
        "edgedetect_party": BROKER,
    }
    play = {"hosts": "localhost", "gather_facts": False, "vars": variables, "tasks": tasks}
    (playbook := fleet.path / "listener.yml").write_text(yaml.safe_dump([play]))
    run("env", f"ANSIBLE_HOME={fleet.path}", TOOLS / "ansible-playbook", playbook, input="")
    return (target / "mosquitto.conf").read_text().replace(str(root), "")


@pytest.mark.extended
def test_a_fleet_trains_and_the_plugin_enforces_the_topic_rules(tmp_path, monkeypatch):
    require("debootstrap")
    root, folder = tmp_path / "root", tmp_path / "fleet"
    system = f"sid-{run('dpkg', '--print-architecture')}"
    unpack_packages(debian(system, "--foreign", "--include=mosquitto"), root)
    run("ldconfig", "-r", root)
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    with LiveFleet(folder, ["a", "b", "c", "gone"], bits=256) as fleet:
        revoked = shutil.copytree(fleet.folder.bundle("gone"), folder / "revoked")
        changes.revoke(fleet.folder, [fleet.names.pop()], dealer, tolerance=0)
        bundle = shutil.copytree(fleet.folder.bundle(BROKER), folder / "delivered")
        settings = deliver_listener(root, fleet, bundle)
        assert "global_plugin /usr/lib/" in settings and "\nacl_file" not in settings
        settings = re.sub(r"(?m)^listener .*", f"listener {fleet.port} 127.0.0.1", settings)
        monkeypatch.setattr("tests.federation.live.mosquitto_config", lambda *_: settings)
        fleet.prefixes[BROKER] = ["unshare", "--mount", "sh", "-ec", ENTER, root, folder]
        fleet.start(BROKER)
        assert "refuses this node's certificate" in broker_finding(revoked).text

        topics = fleet.folder.operator().topics
        a, b, aggregator = map(fleet.folder.bundle, ("a", "b", "aggregator"))
        with (
            connected(aggregator, topics.sent_by("+")) as hub,
            connected(a, topics.everyone) as sender,
            connected(b, topics.sent_by("a"), topics.everyone) as other,
        ):
            sender.publish(topics.sent_by("b"), b"in another's name")
            sender.publish(topics.everyone, b"as the aggregator")
            sender.publish(topics.sent_by("a"), b"allowed")
            at_the_hub, at_the_other = [], []
            fleet.wait(lambda: at_the_hub.extend(drain(hub)) or at_the_hub)
            hub.publish(topics.everyone, b"for all")
            fleet.wait(lambda: at_the_other.extend(drain(other)) or at_the_other)
        assert (at_the_hub, at_the_other) == ([b"allowed"], [b"for all"])

        for name in ("aggregator", *fleet.names):
            fleet.start(name)
        assert fleet.train(2).step == 2
        log = fleet.processes.log(BROKER)
    print(version := re.search(r"mosquitto version (\S+) running", log)[0])
    assert " 2.0." not in version and "deprecated" not in log
    shutil.rmtree(root)
