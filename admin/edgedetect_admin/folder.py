"""The operator's folder: the only copy of the operator's key, and a bundle for each party.

    fleet.json      the choices made, the certificates issued, the labels ordered
    issued.json     a public copy of what is issued and revoked, which updates an old backup
    ca.key          the certificate authority's key
    models/         each model that a roster has named
    bundles/NAME/   for the operator, the aggregator, the broker, each node and each site's bridge

The roster in the operator's bundle is authoritative. The other bundles are derived from it, so a
command that was cut short is completed by the next one.
"""

import math
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec

from edgedetect_admin import mosquitto
from edgedetect_admin.authority import (
    PEM,
    Authority,
    count_revoked,
    is_fresh,
    new_key,
    serial_of,
)
from edgedetect_shared.crypto.signing import Signer, new_seed
from edgedetect_shared.crypto.threshold import Share
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.classifier import Model
from edgedetect_shared.protocol import bundle as files
from edgedetect_shared.protocol.address import Broker, Topics
from edgedetect_shared.protocol.bundle import Bundle
from edgedetect_shared.protocol.membership import IDENTITY_FILE, Membership, read_membership
from edgedetect_shared.protocol.messages import FleetAllowEntry, LabelOrder
from edgedetect_shared.protocol.roster import AGGREGATOR, BROKER, NAME_PATTERN, OPERATOR, Roster
from edgedetect_shared.system.durable import erase, write_durably
from edgedetect_shared.system.locking import lock

BOOK_FILE, ISSUED_FILE, AUTHORITY_KEY_FILE = "fleet.json", "issued.json", "ca.key"
# The server's copy of issued.json, put here for `fleet sync` to merge.
RECOVERED_FILE = "issued.recovered.json"
SECRET = 0o600
# No node's name holds an @, so a host can be both a node and its site's bridge.
BRIDGE_SUFFIX = "@bridge"

_Serial = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{1,40}$")]


class Bridge(msgspec.Struct):
    """A site's own broker: where its nodes reach it, and who they are."""

    address: str
    nodes: list[str]


class Issued(msgspec.Struct, kw_only=True):
    version: Literal[1] = 1
    roster: int
    serials: dict[str, list[_Serial]]
    revoked_serials: list[_Serial]
    revoked_names: list[Annotated[str, msgspec.Meta(pattern=NAME_PATTERN)]]


class FleetThreat(msgspec.Struct, frozen=True):
    entry: str
    made: int
    note: str


class Book(msgspec.Struct, kw_only=True):
    """`holders` is empty, and `min_senders` None, where the defaults apply.

    `tolerance` is the number of corrupt nodes that the next key must tolerate. It outlasts a time
    in which the fleet is too small to have such a key.

    `aggregator_host` names the agent that runs beside the aggregator, if one does. `key_dealt` is
    the time of the last key in seconds, and 0 if that is unknown.
    """

    version: Literal[1] = 1
    name: str
    broker: str
    broker_names: list[str] = []
    key_bits: int = 2048
    holders: list[str] = []
    min_senders: int | None = None
    tolerance: int = 0
    aggregator_host: str = ""
    key_dealt: int = 0
    first_model: str = ""
    last_order: int = 0
    serials: dict[str, list[str]] = {}
    revoked_serials: list[str] = []
    revoked_names: list[str] = []
    bridges: dict[str, Bridge] = {}
    labels: dict[str, list[LabelOrder]] = {}
    allowed: list[FleetAllowEntry] = []
    last_allow_entry: int = 0
    threats: list[FleetThreat] = []


class Folder:
    def __init__(self, path: Path, book: Book) -> None:
        self.path, self.book = path, book
        self.changed: set[str] = set()

    @classmethod
    def open(cls, path: Path) -> Self:
        try:
            return cls(path, msgspec.json.decode((path / BOOK_FILE).read_bytes(), type=Book))
        except (FileNotFoundError, NotADirectoryError) as error:
            raise UserError(
                f"{path} holds no fleet. Name its folder with --dir, or run `fleet init`."
            ) from error
        except msgspec.DecodeError as error:
            raise UserError(
                f"{path / BOOK_FILE} is damaged ({error}). Restore the folder from a backup."
            ) from error

    @classmethod
    @contextmanager
    def editing(cls, path: Path) -> Iterator[Self]:
        """Locks the folder, or two commands at once could sign two rosters with one counter."""
        cls.open(path)
        with lock(path, wait_seconds=math.inf):
            yield cls.open(path)

    def found(self) -> None:
        """Make the keys that last as long as the fleet."""
        authority, seed = Authority.create(), new_seed()
        self._write(self.path / AUTHORITY_KEY_FILE, authority.key, SECRET)
        self._write(self.bundle(OPERATOR) / files.CA_FILE, authority.certificate)
        self._write_identity(OPERATOR, seed, Signer(seed).public)

    def bundle(self, name: str) -> Path:
        return self.path / "bundles" / name

    def operator(self, broker: str | None = None) -> Bundle:
        return Bundle.load(self.bundle(OPERATOR), broker)

    @property
    def roster(self) -> Roster:
        return self.operator().signed_roster()[1]

    def next_order(self) -> int:
        """The next order's number. It follows the clock, so it rises even after a restore."""
        self.book.last_order = max(self.book.last_order + 1, time.time_ns() // 10**6)
        return self.book.last_order

    def admit(self, name: str) -> bytes:
        """Start a bundle with new keys, and return its public signing key."""
        seed = new_seed()
        shutil.rmtree(self.bundle(name), ignore_errors=True)
        self._write_identity(name, seed, self.operator().identity.fleet)
        return Signer(seed).public

    def model_path(self, digest: bytes) -> Path:
        return self.path / "models" / f"{digest.hex()}.model"

    def keep_model(self, model: Model) -> None:
        self._write(self.model_path(model.digest), model.to_bytes())

    def give_shares(self, holders: Sequence[str], shares: Sequence[Share]) -> None:
        for stale in self.path.glob(f"bundles/*/{files.SHARE_FILE}"):
            erase(stale)
        for name, share in zip(holders, shares, strict=True):
            content = files.SHARE_FORMAT.encode(share)
            self._write(self.bundle(name) / files.SHARE_FILE, content, SECRET)

    def undelivered_shares(self) -> list[str]:
        return sorted(path.parent.name for path in self.path.glob(f"bundles/*/{files.SHARE_FILE}"))

    def sign(self, roster: Roster) -> None:
        signed = self.operator().identity.seal(roster)
        self._write(self.bundle(OPERATOR) / files.ROSTER_FILE, signed)
        self.refresh()

    def recover(self, newer_roster: bytes | None) -> None:
        """Catch up with all that was done to the fleet since this folder was backed up."""
        book, issued = self.book, self._read_recovered()
        if newer_roster:
            self._write(self.bundle(OPERATOR) / files.ROSTER_FILE, newer_roster)
            # A holder that received its share again might not remember which sums it decrypted.
            self.give_shares((), ())
        nodes = self.roster.nodes
        for name, public in nodes.items():
            bundle = self.bundle(name)
            if (bundle / IDENTITY_FILE).exists() and (
                Signer(read_membership(bundle).seed).public != public
            ):
                self._withdraw(name)
        if issued:
            book.revoked_names += issued.revoked_names
            book.revoked_serials += issued.revoked_serials
            for name, serials in issued.serials.items():
                book.serials[name] = list(dict.fromkeys([*book.serials.get(name, []), *serials]))
        book.holders = [name for name in book.holders if name in nodes]
        self.refresh()
        (self.path / RECOVERED_FILE).unlink(missing_ok=True)

    def refresh(self) -> None:
        """Bring every bundle in line with the roster, and renew ageing certificates."""
        operator = self.operator()
        signed, roster = operator.signed_roster()
        authority = Authority(
            (self.path / AUTHORITY_KEY_FILE).read_bytes(),
            (operator.folder / files.CA_FILE).read_bytes(),
        )
        model = self.model_path(roster.origin.model)
        public = {files.ROSTER_FILE: signed, files.CA_FILE: authority.certificate}
        public |= {files.MODEL_FILE: model.read_bytes()} if model.exists() else {}
        parties = [OPERATOR, AGGREGATOR, *roster.nodes]
        book = self.book
        bridges = {site + BRIDGE_SUFFIX: bridge for site, bridge in book.bridges.items()}
        for name in book.serials.keys() - {BROKER, *parties, *bridges}:
            self._withdraw(name)
        book.revoked_names = sorted(set(book.revoked_names) - {*roster.nodes, *book.bridges})
        book.revoked_serials = sorted(set(book.revoked_serials))
        certificates: dict[Path, bytes] = {}
        # A folder from a backup lacks the keys of nodes that were enrolled since.
        for name in filter(lambda name: (self.bundle(name) / IDENTITY_FILE).exists(), parties):
            membership = read_membership(self.bundle(name))
            self._write_identity(name, membership.seed, membership.operator)
            for file, content in public.items():
                self._write(self.bundle(name) / file, content)
            certificates |= self._certify(authority, name, ())
        hosts = dict.fromkeys([Broker.parse(self.book.broker).host, *self.book.broker_names])
        certificates |= self._certify(authority, BROKER, list(hosts))
        for party, bridge in bridges.items():
            bridge.nodes = [name for name in bridge.nodes if name in roster.nodes]
            certificates |= self._certify(authority, party, [Broker.parse(bridge.address).host])
        # Save the serial numbers first, so that every certificate on disk can be revoked.
        self.save()
        self._write_issued(roster.counter)
        for path, content in certificates.items():
            self._write(path, content)
        self._write_brokers(authority, bridges)

    def save(self) -> None:
        content = msgspec.json.format(msgspec.json.encode(self.book)) + b"\n"
        self._write(self.path / BOOK_FILE, content, SECRET)

    def _withdraw(self, name: str) -> None:
        self.book.revoked_serials += self.book.serials.pop(name, [])
        self.book.labels.pop(name, None)
        # The name may have come from a server, so it must be a bundle's own, letter for letter.
        if name in (each.name for each in self.bundle(OPERATOR).parent.iterdir()):
            shutil.rmtree(self.bundle(name))
        if re.match(NAME_PATTERN, host := name.removesuffix(BRIDGE_SUFFIX)):
            self.book.revoked_names.append(host)

    def _read_recovered(self) -> Issued | None:
        path = self.path / RECOVERED_FILE
        try:
            return msgspec.json.decode(path.read_bytes(), type=Issued) if path.exists() else None
        except msgspec.DecodeError as error:
            raise UserError(f"{path} is damaged ({error}). Fetch it again, or delete it.") from None

    def _write_issued(self, roster: int) -> None:
        issued = Issued(
            roster=roster,
            serials=self.book.serials,
            revoked_serials=self.book.revoked_serials,
            revoked_names=self.book.revoked_names,
        )
        self._write(self.path / ISSUED_FILE, msgspec.json.encode(issued, order="sorted") + b"\n")

    def _certify(self, authority: Authority, name: str, hosts: Sequence[str]) -> dict[Path, bytes]:
        key, path = self.bundle(name) / files.KEY_FILE, self.bundle(name) / files.CERTIFICATE_FILE
        revoked = path.exists() and serial_of(path.read_bytes()) in self.book.revoked_serials
        if revoked or not key.exists():
            path.unlink(missing_ok=True)
            self._write(key, new_key(), SECRET)
        if path.exists() and is_fresh(path.read_bytes(), hosts):
            return {}
        certificate = authority.issue(name, key.read_bytes(), hosts, name.endswith(BRIDGE_SUFFIX))
        self.book.serials.setdefault(name, []).append(f"{certificate.serial_number:x}")
        return {path: certificate.public_bytes(PEM)}

    def _write_brokers(self, authority: Authority, bridges: dict[str, Bridge]) -> None:
        hub, topics = Broker.parse(self.book.broker), Topics(self.book.name)
        access, settings = topics.access_list(), {}
        for party, bridge in bridges.items():
            config = mosquitto.mosquitto_config(Broker.parse(bridge.address).port)
            settings[party] = config + mosquitto.bridge_config(hub, topics), topics.access_list()
            access += mosquitto.bridge_access(party, bridge.nodes, topics)
        settings[BROKER] = mosquitto.mosquitto_config(hub.port), access
        revoked = [int(serial, 16) for serial in self.book.revoked_serials]
        for party, (config, access_list) in settings.items():
            folder = self.bundle(party)
            self._write(folder / files.CA_FILE, authority.certificate)
            self._write(folder / mosquitto.ACL_FILE, access_list.encode())
            self._write(folder / mosquitto.CONFIG_FILE, config.encode())
            path = folder / mosquitto.REVOCATIONS_FILE
            if not path.exists() or count_revoked(path.read_bytes()) != len(revoked):
                self._write(path, authority.revocation_list(revoked))

    def _write_identity(self, name: str, seed: bytes, operator: bytes) -> None:
        membership = Membership(
            fleet=self.book.name, name=name, broker=self.book.broker, operator=operator, seed=seed
        )
        content = msgspec.json.format(msgspec.json.encode(membership)) + b"\n"
        self._write(self.bundle(name) / IDENTITY_FILE, content, SECRET)

    def _write(self, path: Path, content: bytes, mode: int = 0o644) -> None:
        if not path.exists() or path.read_bytes() != content:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_durably(path, content, mode)
            if path.parent.parent == self.path / "bundles":
                self.changed.add(path.parent.name)
