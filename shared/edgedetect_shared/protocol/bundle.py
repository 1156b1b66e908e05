"""A bundle: the folder of keys and public facts that one party needs to join its fleet."""

import hashlib
import hmac
from dataclasses import dataclass
from functools import cached_property

from cryptography import x509

from edgedetect_shared.crypto.signing import Signer
from edgedetect_shared.crypto.threshold import Share
from edgedetect_shared.errors import UserError
from edgedetect_shared.protocol.constants import MAX_MESSAGE_BYTES
from edgedetect_shared.protocol.envelope import Identity, RejectedError
from edgedetect_shared.protocol.membership import CA_FILE as CA_FILE
from edgedetect_shared.protocol.membership import CERTIFICATE_FILE as CERTIFICATE_FILE
from edgedetect_shared.protocol.membership import IDENTITY_FILE, Credentials
from edgedetect_shared.protocol.membership import KEY_FILE as KEY_FILE
from edgedetect_shared.protocol.messages import CheckpointMessage
from edgedetect_shared.protocol.roster import Roster
from edgedetect_shared.system.versioned import Format

ROSTER_FILE, MODEL_FILE, SHARE_FILE = "roster", "model", "share"
BROKER_FOLDER = "/etc/mosquitto/edgedetect"
SHARE_FORMAT = Format("key share", 1, Share, 4096)


@dataclass(frozen=True)
class Bundle(Credentials):
    @cached_property
    def identity(self) -> Identity:
        membership = self.membership
        return Identity(membership.name, Signer(membership.seed), membership.operator)

    @property
    def owner(self) -> bytes:
        """Ties stored state to this party of this fleet."""
        return self.identity.fleet + self.identity.name.encode()

    @property
    def pseudonym_key(self) -> bytes:
        return hmac.digest(self.membership.seed, b"pseudonyms", hashlib.sha256)

    @property
    def storage_key(self) -> bytes:
        """Encrypts the key share in the state folder, so that a copy of that folder lacks it."""
        return hmac.digest(self.membership.seed, b"key share storage", hashlib.sha256)

    @cached_property
    def certificate_expires(self) -> float | None:
        """In Unix seconds."""
        if not self.broker.tls:
            return None
        certificate = x509.load_pem_x509_certificate(self._read(CERTIFICATE_FILE))
        return certificate.not_valid_after_utc.timestamp()

    def _read(self, name: str) -> bytes:
        with (self.folder / name).open("rb") as file:
            return file.read(MAX_MESSAGE_BYTES + 1)

    def signed_roster(self) -> tuple[bytes, Roster]:
        payload = self._read(ROSTER_FILE)
        try:
            roster = self.identity.open(payload, None).body
            if isinstance(roster, Roster):
                return payload, roster
        except RejectedError:
            pass
        raise UserError(
            f"{self.folder / ROSTER_FILE} is not a roster of the fleet in {IDENTITY_FILE}. "
            "Deliver the whole bundle again."
        )

    def origin(self) -> CheckpointMessage:
        return CheckpointMessage(self._read(MODEL_FILE))
