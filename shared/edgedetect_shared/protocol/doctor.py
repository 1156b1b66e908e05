"""What `doctor` checks on every kind of node. No check changes anything."""

import ctypes
import os
import shutil
import socket
import ssl
import subprocess
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

import msgspec
from cryptography import x509

from edgedetect_shared.protocol.bundle import Bundle
from edgedetect_shared.protocol.membership import CERTIFICATE_FILE
from edgedetect_shared.protocol.transport import tls_context
from edgedetect_shared.system import damage
from edgedetect_shared.system.repair import DatabaseLayout, find_damage
from edgedetect_shared.text import remedies

EXPIRY_NOTICE = timedelta(days=182)
# The stores and the EVE log at their limits take about the larger.
LEAST_FREE_MB, AMPLE_FREE_MB = 20, 500
CONNECT_SECONDS = 5
# In TLS 1.3 the broker's refusal of a certificate comes only after the handshake.
REFUSAL_SECONDS = 2
UNIT_FOLDER = Path("/etc/systemd/system")
_CLOCK_UNSYNCHRONISED, _TIMEX_BYTES = 5, 256
_HOST_MISMATCH, _ADDRESS_MISMATCH, _EXPIRED = 62, 64, 10
_RENEW = "Run site.yml again, or `edgedetect fleet renew` and deliver the bundles."


class CheckResult(msgspec.Struct, frozen=True):
    check: str
    level: Literal["ok", "warning", "failed"]
    text: str
    remedy: str = ""


def check_clock() -> CheckResult:
    """A zeroed request only reads the kernel's clock state, whichever program sets the time."""
    now = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    state = ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(_TIMEX_BYTES))
    if state not in (_CLOCK_UNSYNCHRONISED, -1):
        return CheckResult("clock", "ok", f"The time is {now}, and the clock is synchronised.")
    return CheckResult(
        "clock",
        "warning",
        f"The clock says {now}, but it is not synchronised, so incidents may have the wrong time.",
        "Run `timedatectl set-ntp true`. If there is no internet access, set NTP= in "
        "timesyncd.conf to a local time server.",
    )


def check_disk(state_dir: Path) -> CheckResult:
    folder = next(each for each in (state_dir, *state_dir.absolute().parents) if each.exists())
    if not os.access(folder, os.W_OK):
        remedy = (
            "Run this with sudo. If you already did, the SD card has become read-only, and "
            "`dmesg` shows why."
        )
        return CheckResult("disk", "failed", f"{folder} cannot be written.", remedy)
    free = shutil.disk_usage(folder).free >> 20
    text = f"{free:,} MB are free for {state_dir}."
    if free >= AMPLE_FREE_MB:
        return CheckResult("disk", "ok", text)
    remedy = "Free some space, for example with `journalctl --vacuum-size=50M` and `apt-get clean`."
    return CheckResult("disk", "failed" if free < LEAST_FREE_MB else "warning", text, remedy)


def check_state(state_dir: Path, layouts: Mapping[str, DatabaseLayout]) -> Iterator[CheckResult]:
    """Reads the whole of each database that exists. Without permission, `check_disk` fails."""
    paths = [path for name in layouts if os.access(path := state_dir / name, os.R_OK)]
    faults = {path: fault for path in paths if (fault := find_damage(path, layouts[path.name]))}
    for path, fault in faults.items():
        damage.ask_for_check(path)
        remedy = (
            "The service repairs the file and keeps what can be read, if the disk has room for a "
            "copy. Start the service if it is not running, or restore a backup."
        )
        yield CheckResult("state", "failed", f"{path} is damaged: {fault}.", remedy)
    for notice in (notices := damage.notices(state_dir)):
        yield CheckResult("state", "warning", f"{notice}.", remedies.DAMAGE)
    if paths and not (faults or notices):
        names = ", ".join(path.name for path in paths)
        yield CheckResult("state", "ok", f"No damage was found in {names}.")


def check_service(kind: str) -> Iterator[CheckResult]:
    """Nothing where the unit is not installed."""
    unit = f"edgedetect-{kind}.service"
    if (UNIT_FOLDER / unit).exists():
        command = ["systemctl", "show", "--property=ActiveState,NRestarts", unit]
        lines = subprocess.run(command, capture_output=True, text=True).stdout.split()
        state = dict(line.partition("=")[::2] for line in lines)
        text = f"{unit} is {state.get('ActiveState', 'in an unknown state')}."
        remedy = f"Read `journalctl -u {unit}`, then `systemctl restart {unit}`."
        if state.get("ActiveState") != "active":
            yield CheckResult("service", "failed", text, remedy)
        elif restarts := int(state.get("NRestarts", 0)):
            yield CheckResult(
                "service", "warning", f"{text} Restarts after faults: {restarts}.", remedy
            )
        else:
            yield CheckResult("service", "ok", text)


def check_certificate(folder: Path) -> CheckResult:
    path = folder / CERTIFICATE_FILE
    try:
        return _check_expiry(x509.load_pem_x509_certificate(path.read_bytes()), str(path))
    except (OSError, ValueError):
        remedy = "Run this with sudo, or deliver the whole bundle again."
        return CheckResult(
            "certificate", "failed", f"{path} is not a readable certificate.", remedy
        )


def _check_expiry(certificate: x509.Certificate, name: str) -> CheckResult:
    end, now = certificate.not_valid_after_utc, datetime.now(UTC)
    if end <= now:
        text = f"{name} expired on {end:%Y-%m-%d}, unless the clock is wrong."
        return CheckResult("certificate", "failed", text, _RENEW)
    if end - now < EXPIRY_NOTICE:
        return CheckResult(
            "certificate", "warning", f"{name} expires in {(end - now).days} days.", _RENEW
        )
    return CheckResult("certificate", "ok", f"{name} is valid until {end:%Y-%m-%d}.")


def check_bundle(bundle: Bundle) -> Iterator[CheckResult]:
    bundle.signed_roster()
    if bundle.broker.tls:
        yield check_certificate(bundle.folder)
    try:
        theirs = _greet_broker(bundle)
    except OSError as error:
        cause, remedy = _explain(error, bundle)
        yield CheckResult("broker", "failed", f"{bundle.broker} {cause}.", remedy)
        return
    yield CheckResult("broker", "ok", f"{bundle.broker} admits {bundle.identity.name}.")
    if theirs:
        yield _check_expiry(x509.load_der_x509_certificate(theirs), "The broker's certificate")


def _greet_broker(bundle: Bundle) -> bytes | None:
    """Returns its certificate. An MQTT login would throw out the daemon of the same name."""
    host, port, tls = bundle.broker
    with socket.create_connection((host, port), CONNECT_SECONDS) as plain:
        if not tls:
            return None
        with tls_context(bundle).wrap_socket(plain, server_hostname=host) as link:
            certificate = link.getpeercert(binary_form=True)
            link.settimeout(REFUSAL_SECONDS)
            try:
                link.recv(1)
            except TimeoutError:
                return certificate
            raise ConnectionResetError


def _explain(error: OSError, bundle: Bundle) -> tuple[str, str]:
    match error:
        case socket.gaierror():
            return (
                "has a name that does not resolve here",
                "Fix DNS, or use the broker's IP address.",
            )
        case ssl.SSLCertVerificationError(verify_code=code) if code in (
            _HOST_MISMATCH,
            _ADDRESS_MISMATCH,
        ):
            remedy = (
                f"Run `edgedetect fleet renew --broker-name {bundle.broker.host}`, and repeat "
                "--broker-name for any other names that the broker has."
            )
            return "has a certificate for another name", remedy
        case ssl.SSLCertVerificationError(verify_code=code) if code == _EXPIRED:
            return "has a certificate that has expired, unless the clock is wrong", _RENEW
        case ssl.SSLCertVerificationError():
            return (
                "is not this fleet's broker",
                "Check the address, and that this bundle belongs to that fleet.",
            )
        case ssl.SSLError() | ConnectionResetError():
            return (
                "refuses this node's certificate, or does not speak TLS",
                "If the node was revoked, enroll it again with add-node.yml. Otherwise, check the "
                "port.",
            )
    return (
        f"does not answer: {error.strerror or error}",
        "Check that the broker is running, and that no firewall blocks TCP port "
        f"{bundle.broker.port}.",
    )
