"""The operator's folder and commands, with no broker."""

import json
import shutil
import ssl
import stat
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner
from cryptography import x509

from edgedetect.cli import edgedetect
from edgedetect_admin import authority, changes
from edgedetect_admin.display import describe_incidents, describe_status
from edgedetect_admin.folder import Folder
from edgedetect_aggregator.survey import fleet_status
from edgedetect_lab.demo.processes import free_port
from edgedetect_shared.errors import UserError
from edgedetect_shared.protocol.address import Broker
from edgedetect_shared.protocol.transport import tls_context
from tests.federation.keys import SMALL_BITS, dealer, toy_model


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    """Runs a `fleet` command in this process, with small keys."""
    monkeypatch.setattr(changes, "deal", lambda _, *rest: dealer(SMALL_BITS, *rest[:3]))
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        command = ["fleet", *map(str, arguments), "--json"]
        result = CliRunner().invoke(edgedetect, command, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    run.init = lambda *more: run("init", "--broker", f"127.0.0.1:{free_port()}", *more)
    run.folder = lambda: Folder.open(tmp_path / "fleet")
    return run


def names(count):
    return [f"pi-{index}" for index in range(count)]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("agents", "quorum", "least"), [(3, (2, 3), 3), (4, (3, 4), 4), (9, (3, 4), 5), (10, (5, 7), 6)]
)
def test_holders_and_least_senders_follow_the_size_of_the_fleet(fleet, agents, quorum, least):
    report = fleet.init(*names(agents))
    roster = fleet.folder().roster
    assert (roster.key.threshold, len(roster.holders)) == quorum and roster.min_senders == least
    assert report["shares"] == report["holders"] and "Updates stay private" in report["text"]


def test_secrets_are_private_and_stay_where_they_belong(fleet):
    fleet.init(*names(3))
    folder = fleet.folder()
    secret = {"identity.json", "key.pem", "share", "ca.key"}
    files = contents(folder.path)
    assert all(stat.S_IMODE(path.stat().st_mode) == 0o600 for path in files if path.name in secret)
    assert stat.S_IMODE(folder.path.stat().st_mode) == 0o700
    operator_seed = json.loads(files[folder.bundle("operator") / "identity.json"])["seed"].encode()
    assert [path.parent.name for path in files if operator_seed in files[path]] == ["operator"]
    assert not (folder.bundle("aggregator") / "share").exists()


def test_repeating_a_command_changes_nothing(fleet):
    fleet.init(*names(4))
    assert fleet("enroll", "new", "--offline")["holders"] == names(4)
    before = contents(fleet.folder().path)
    for command in (("enroll", "new", "pi-0"), ("renew",), ("configure",)):
        assert fleet(*command)["changed"] == []
    assert contents(fleet.folder().path) == before


def test_only_revoking_a_holder_deals_a_new_key(fleet):
    fleet.init(*names(6))
    key = fleet.folder().roster.key
    assert "broker" in fleet("revoke", "pi-5", "--offline")["changed"]
    assert fleet.folder().roster.key == key and not fleet.folder().bundle("pi-5").exists()
    assert fleet("revoke", "pi-1", "--offline")["holders"] == ["pi-0", "pi-2", "pi-3", "pi-4"]
    assert fleet.folder().roster.key != key
    assert fleet("revoke", "pi-0", "pi-2", "--offline")["shares"] == []


def test_a_change_is_kept_when_the_broker_is_away(fleet, caplog):
    fleet.init(*names(3))
    assert fleet("enroll", "new")["waiting"] is None
    assert "fleet publish" in caplog.text and "new" in fleet.folder().roster.agents


def test_certificates_pass_strict_checks_at_any_past_date(fleet):
    fleet.init("pi", "--broker-name", "broker.example", "--broker-name", "::1")
    folder = fleet.folder()
    broker = folder.bundle("broker")
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(broker / "cert.pem", broker / "key.pem")
    server.load_verify_locations(broker / "ca.pem")
    server.load_verify_locations(broker / "crl.pem")
    server.verify_mode = ssl.CERT_REQUIRED
    server.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_CRL_CHECK_LEAF
    client = tls_context(folder.operator())
    for host in ("127.0.0.1", "broker.example", "::1"):
        shake_hands(client, server, host)
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands(client, server, "elsewhere.example")
    if shutil.which("openssl"):
        command = ["openssl", "verify", "-x509_strict", "-attime", "86400", "-CAfile"]
        subprocess.run([*command, broker / "ca.pem", broker / "cert.pem"], check=True)


def shake_hands(client_context, server_context, host):
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = client_context.wrap_bio(down, up, server_hostname=host)
    server = server_context.wrap_bio(up, down, server_side=True)
    for side in (client, server):
        with pytest.raises(ssl.SSLWantReadError):
            side.do_handshake()
    client.do_handshake()
    server.do_handshake()


def test_ageing_certificates_are_renewed_and_all_of_a_node_s_are_revoked(fleet, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(authority, "CERTIFICATE_LIFE", timedelta(days=30))
        fleet.init("pi")
    assert fleet("renew")["changed"] == ["aggregator", "broker", "operator", "pi"]
    renewed = x509.load_pem_x509_certificate(
        (fleet.folder().bundle("pi") / "cert.pem").read_bytes()
    )
    assert renewed.not_valid_after_utc > datetime.now(UTC) + timedelta(days=1000)
    fleet("revoke", "pi", "--offline")
    assert authority.count_revoked((fleet.folder().bundle("broker") / "crl.pem").read_bytes()) == 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("init", "--broker", "x"), "already holds a fleet"),
        (("init", "--broker", "x", "--dir", "new", "a/b"), "cannot be a name"),
        (("init", "--broker", "x", "--dir", "new", "a\n"), "cannot be a name"),
        (("init", "--broker", "x", "--dir", "new", "a", "A"), "'A' is taken"),
        (("init", "--broker", "mqtt://example.org", "--dir", "new"), "in the clear"),
        (("init", "--broker", "x", "--dir", "new", "--holder", "a"), "not in the fleet"),
        (("enroll", "Operator"), "is taken"),
        (("enroll", "a", "--dir", "nowhere"), "holds no fleet"),
        (("bridge", "shpo"), "nothing was revoked"),
        (("revoke", "pi-9"), "not in the fleet"),
        (("configure", "--min-senders", "2"), "at least 3 senders"),
        (("configure", "--training", "floats.yaml"), "whole numbers only"),
        (("rollback", "toy.model"), "feature set"),
        (("rollback", "absent.model"), "Cannot read the model"),
        (("status",), "Cannot reach the broker"),
        (("status", "--broker", "a b"), "not a broker address"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(fleet, tmp_path, arguments, words):
    fleet.init(*names(3))
    (tmp_path / "floats.yaml").write_text("rule: float32")
    toy_model().save(tmp_path / "toy.model")
    before = contents(tmp_path)
    with pytest.raises(UserError, match=words):
        fleet(*arguments)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Pi.Local", ("pi.local", 8883, True)),
        ("[fd00::1]:99", ("fd00::1", 99, True)),
        ("mqtt://localhost", ("localhost", 1883, False)),
    ],
)
def test_broker_addresses(text, expected):
    assert Broker.parse(text) == expected == Broker.parse(str(Broker.parse(text)))


def test_the_aggregator_checks_its_config_and_bundle(fleet, cli, tmp_path):
    fleet.init("pi")
    config = tmp_path / "aggregator.yaml"
    for text, status, words in [
        ("bundle: fleet/bundles/aggregator", 0, "is valid"),
        ("bundle: fleet/bundles/pi", 2, "is the bundle of pi"),
        ("bundle: fleet/bundles/aggregator\ntraining: {max_round: 1}", 2, "training.max_rounds"),
    ]:
        config.write_text(f"state_dir: state\n{text}")
        result = cli("aggregator", "--config", config, "--check", status=status)
        assert words in result.stdout + result.stderr
    assert not (tmp_path / "state").exists()


def test_what_a_node_says_cannot_drive_the_terminal(world):
    world.members["pi-0"].heartbeat({"model": "\x1b[2J", "model_refused": "a\nb", "blind": True})
    world.flush("pi-0")
    world.settle()
    shown = describe_status(fleet_status(world.aggregator))
    assert "?[2J" in shown and "a?b" in shown and "blind" in shown
    assert "\x1b" not in describe_incidents([{"src_ip": "\x1b", "incident": 7}])
