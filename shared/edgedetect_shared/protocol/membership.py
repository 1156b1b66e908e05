"""What it takes to reach the broker. It is light to import, since a resting node reads it too."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec

from edgedetect_shared.errors import UserError
from edgedetect_shared.protocol.address import Broker, Topics

IDENTITY_FILE = "identity.json"
CA_FILE, CERTIFICATE_FILE, KEY_FILE = "ca.pem", "cert.pem", "key.pem"

_Key = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]


class Membership(msgspec.Struct, frozen=True, kw_only=True):
    """`operator` is the public key that all trust starts from; `seed` is this party's secret."""

    version: Literal[1] = 1
    fleet: str
    name: str
    broker: str
    operator: _Key
    seed: _Key

    def __repr__(self) -> str:
        return f"Membership(fleet={self.fleet!r}, name={self.name!r})"


@dataclass(frozen=True)
class Credentials:
    """The part of a bundle that says who this party is, and where its broker is."""

    folder: Path
    membership: Membership
    broker: Broker

    @classmethod
    def load(cls, folder: Path, broker: str | None = None) -> Self:
        membership = read_membership(folder)
        try:
            return cls(folder, membership, Broker.parse(broker or membership.broker))
        except ValueError as error:
            raise UserError(f"{error}.") from error

    @property
    def topics(self) -> Topics:
        return Topics(self.membership.fleet)


def secret_file(folder: Path, name: str) -> Path:
    """Under systemd a bundle's secrets stay root's, and the daemon reads them as credentials."""
    if credentials := os.environ.get("CREDENTIALS_DIRECTORY"):
        credential = Path(credentials, f"{folder.name}.{name}")
        if credential.exists() and (folder / name).exists():
            return credential
    return folder / name


def read_membership(folder: Path) -> Membership:
    path = secret_file(folder, IDENTITY_FILE)
    remedy = "Name one of the folders that `edgedetect fleet init` or `enroll` wrote in `bundles`."
    try:
        return msgspec.json.decode(path.read_bytes(), type=Membership)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. {remedy}") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is damaged ({error}). {remedy}") from error
