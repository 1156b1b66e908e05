"""The units, playbooks and examples, checked without booting anything."""

import os
import re
import shutil
import subprocess

import pytest
import yaml

from edgedetect_agent.config import AgentConfig
from edgedetect_agent.federation.config import HolderConfig
from edgedetect_aggregator.config import AggregatorConfig
from edgedetect_shared.system.config import load_config
from tests.conftest import unavailable
from tests.deployment.controller import ROOT, TOOLS
from tests.deployment.machines import run
from tests.deployment.mirrors import load

ANSIBLE, UNITS = ROOT / "ansible", sorted(ROOT.glob("systemd/*.service"))
ROLES = sorted(ANSIBLE.glob("roles/*"))


@pytest.fixture
def environment(tmp_path):
    return os.environ | {"PATH": f"{TOOLS}:{os.environ['PATH']}", "ANSIBLE_HOME": str(tmp_path)}


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.stem)
def test_a_unit_is_rated_2_or_lower(unit):
    if not shutil.which("systemd-analyze"):
        unavailable("needs systemd-analyze")
    rating = run("systemd-analyze", "security", "--offline=true", unit)
    assert float(re.search(r"Overall exposure level for \S+ ([\d.]+)", rating)[1]) <= 2.0


@pytest.mark.parametrize(
    "name, kind",
    [("agent", AgentConfig), ("aggregator", AggregatorConfig), ("holder", HolderConfig)],
)
def test_an_example_config_is_valid_and_names_the_bundle_that_its_unit_reads(name, kind):
    config = load_config(ROOT / f"systemd/{name}.example.yaml", kind)
    bundle = getattr(config, "fleet", config).bundle
    unit = (ROOT / f"systemd/edgedetect-{name}.service").read_text()
    assert f"LoadCredential={bundle.name}.key.pem:{bundle}/key.pem\n" in unit


@pytest.mark.slow
def test_ansible_lint_is_clean(environment):
    run(TOOLS / "ansible-lint", "--strict", "--nocolor", cwd=ANSIBLE, env=environment)


@pytest.mark.parametrize("role", ROLES, ids=lambda role: role.name)
def test_every_option_is_specified_and_documented(role):
    defaults = yaml.safe_load((role / "defaults/main.yml").read_text())
    specs = yaml.safe_load((role / "meta/argument_specs.yml").read_text())
    options, manual = specs["argument_specs"]["main"]["options"], ROOT / "docs/deployment.md"
    assert defaults.keys() <= options.keys()
    assert all(
        each["default"] == defaults[key] for key, each in options.items() if "default" in each
    )
    assert [key for key in options if f"`{key}`" not in manual.read_text()] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "groups, message",
    [
        ({"agents": "a", "holders": "b"}, "exactly one host in the group edgedetect_server"),
        ({"server": "a", "holders": "a"}, "not a holder or a bridge"),
    ],
)
def test_a_wrong_inventory_is_refused_before_any_host_is_contacted(
    tmp_path, environment, groups, message
):
    inventory = tmp_path / "hosts"
    inventory.write_text("".join(f"[edgedetect_{k}]\n{host}\n" for k, host in groups.items()))
    no_ssh = environment | {"ANSIBLE_SSH_EXECUTABLE": "false"}
    command = [TOOLS / "ansible-playbook", "-i", inventory, "site.yml"]
    result = subprocess.run(
        command, cwd=ANSIBLE, env=no_ssh, input="", capture_output=True, text=True
    )
    assert result.returncode == 2 and message in " ".join(result.stdout.split())
    assert list(tmp_path.glob("fleet")) == []


def test_staging_judges_a_locks_conditions_by_the_host():
    stage = load(ANSIBLE / "stage.py")
    locked = (
        "a==1 ; python_full_version < '3.12' \\\n    --hash=sha256:1\n"
        "a==2 ; python_full_version >= '3.12' \\\n    --hash=sha256:2 \\\n    --hash=sha256:3\n"
        "b==1 ; platform_machine == 'x86_64' \\\n    --hash=sha256:4\n"
    )
    assert stage.requirements_for(locked, "3.11", "aarch64") == "a==1 --hash=sha256:1\n"
    assert stage.requirements_for(locked, "3.13", "x86_64") == (
        "a==2 --hash=sha256:2 --hash=sha256:3\nb==1 --hash=sha256:4\n"
    )


@pytest.mark.slow
def test_the_unit_opens_only_the_devices_of_its_power_sensor(tmp_path, environment):
    role = ANSIBLE / "roles/edgedetect"
    write = {"src": str(role / "templates/overrides.conf.j2"), "dest": f"{tmp_path}/{{{{ item }}}}"}
    task = {"ansible.builtin.template": write, "loop": ["pmic", "i2c", "auto"]}
    task["vars"] = {"edgedetect_settings": {"power": {"sensor": "{{ item }}"}}}
    play = {"hosts": "localhost", "gather_facts": False, "tasks": [task]}
    play["vars"] = {"edgedetect_kind": "agent", "edgedetect_overrides": {}}
    play["vars_files"] = [str(role / "vars/main.yml")]
    (playbook := tmp_path / "units.yml").write_text(yaml.safe_dump([play]))
    run(TOOLS / "ansible-playbook", playbook, env=environment, input="")
    allowed = {
        sensor: re.findall(r"(?m)^DeviceAllow=(\S+) rw$", (tmp_path / sensor).read_text())
        for sensor in task["loop"]
    }
    assert allowed == {"pmic": ["/dev/vcio_gencmd", "/dev/vcio"], "i2c": ["char-i2c"], "auto": []}
