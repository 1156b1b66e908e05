"""An operator's computer: a copy of the checkout, an inventory, and the hosts that it names."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from tests.agent.harness import wait_for
from tests.deployment.machines import CACHE, PATIENCE, Machine, Network, locked, run

ROOT = Path(__file__).parents[2]
TOOLS = Path(sys.executable).parent
STAGED = CACHE / "staged"


def copy_checkout(target):
    """So that a test can make a new release, and an edit meanwhile does not."""
    listing = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listing.splitlines():
        if (ROOT / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, target / name)


class Controller:
    def __init__(self, folder):
        self.folder, self.checkout, self.keys = folder, folder / "checkout", folder / "fleet"
        self.network, self.machines, self.output = Network(), {}, ""
        copy_checkout(self.checkout)
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
        self.groups = {}
        self.variables = {
            "ansible_user": "pi",
            "ansible_ssh_private_key_file": str(folder / "key"),
            "ansible_ssh_common_args": "-F none -o StrictHostKeyChecking=no "
            "-o UserKnownHostsFile=/dev/null -o ServerAliveInterval=5",
            "edgedetect_controller_python": sys.executable,
            "edgedetect_staging_dir": str(folder / "staged"),
            "edgedetect_offline": True,
        }

    def __getitem__(self, name):
        return self.machines[name]

    def boot(self, name, *groups, system="bookworm-amd64", **variables):
        key, number = (self.folder / "key.pub").read_text(), len(self.machines) + 2
        self.machines[name] = Machine(self.network, self.folder, name, number, system, key)
        for group in groups:
            hosts = self.groups.setdefault(f"edgedetect_{group}", {})
            hosts[name] = {"ansible_host": self[name].address, **variables}
        self[name].wait_until_up()
        return self[name]

    def stage(self, *systems):
        """The one step with a route to the package mirrors. Downloads are kept between runs."""
        with locked(STAGED):
            self.play("stage", inside=False, stage_for=",".join(systems), staging_dir=str(STAGED))
            shutil.copytree(STAGED, self.folder / "staged", dirs_exist_ok=True)

    def write_inventory(self):
        inventory = {group: {"hosts": hosts} for group, hosts in self.groups.items()}
        inventory["all"] = {"vars": self.variables}
        (self.folder / "inventory.yml").write_text(yaml.safe_dump(inventory, sort_keys=False))

    def play(self, playbook, *options, fails=False, inside=True, **variables):
        """Returns how many tasks changed each host. `output` holds all that was printed."""
        self.write_inventory()
        extra = json.dumps({f"edgedetect_{name}": value for name, value in variables.items()})
        command = [
            *(self.network.inside if inside else []),
            *(TOOLS / "ansible-playbook", f"{playbook}.yml"),
            *("-e", extra, *options),
        ]
        log = self.folder / f"{playbook}.log"
        with log.open("w") as file:
            status = subprocess.run(
                list(map(str, command)),
                cwd=self.checkout / "ansible",
                env=self._environment(),
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            ).returncode
        self.output = log.read_text()
        assert bool(status) == fails, self.output[-6000:]
        recap = re.findall(r"^(\S+) +: ok=\d+ +changed=(\d+)", self.output, re.MULTILINE)
        return {name: int(count) for name, count in recap}

    @property
    def said(self):
        return " ".join(self.output.split())

    def _environment(self):
        packages = (
            self.checkout / each
            for each in (".", "admin", "agent", "aggregator", "console", "lab", "shared")
        )
        return (
            os.environ | self.ansible_settings | {"PYTHONPATH": os.pathsep.join(map(str, packages))}
        )

    @property
    def ansible_settings(self):
        return {
            "ANSIBLE_INVENTORY": str(self.folder / "inventory.yml"),
            "ANSIBLE_HOME": str(self.folder / "ansible"),
            "ANSIBLE_SSH_CONTROL_PATH_DIR": f"/run/{self.network.name}",
            "ANSIBLE_SSH_ARGS": "-o ControlMaster=auto -o ControlPersist=30",
        }

    def edgedetect(self, *arguments):
        command = [sys.executable, "-P", "-m", "edgedetect", *arguments, "--json"]
        return run(*self.network.inside, *command, env=self._environment())

    def fleet(self, *arguments):
        options = "--dir", self.keys, "--timeout", PATIENCE
        return json.loads(self.edgedetect("fleet", *arguments, *options))

    def nodes(self):
        return {node["name"]: node for node in self.fleet("status")["nodes"]}

    def train(self):
        """One more encrypted round, which every node has followed. Returns the status."""
        step = self.fleet("status")["step"] + 1
        self.fleet("train", "--rounds", 1)
        wait_for(lambda: all(node["step"] >= step for node in self.nodes().values()), PATIENCE)
        return self.fleet("status")

    def close(self):
        for machine in self.machines.values():
            machine.close()
        self.network.close()
        shutil.rmtree(f"/run/{self.network.name}", ignore_errors=True)
