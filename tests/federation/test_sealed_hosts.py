"""An incident's real hosts, which the operator can read and nobody else in the fleet."""

import pytest

from edgedetect_admin.real_names import with_real_names
from edgedetect_shared.crypto.numbers import CryptoError
from edgedetect_shared.crypto.signing import Signer
from edgedetect_shared.protocol.membership import read_membership
from edgedetect_shared.protocol.sealed_hosts import HostSealer, SealedHosts, open_hosts

HOSTS = SealedHosts("192.168.1.23", "192.168.1.9", "kitchen-cam (Hikvision, 192.168.1.23)", "")
UID, SEED = "7-0123abcd", bytes(32)
SEALER = HostSealer(Signer(SEED).public, "shop")


def event(sealed, node="shop"):
    details = {"uid": UID, "reason": "host-aa scanned host-bb", "sealed": sealed}
    return {"host": node, "src_ip": "host-aa", "dest_ip": "host-bb", "incident": details}


def test_a_node_s_bundle_is_enough_to_seal_and_only_the_operator_s_opens(world):
    sealed = HostSealer(world.identity("pi-0").fleet, "pi-0").seal(HOSTS, UID)
    seeds = {
        name: read_membership(world.folder.bundle(name)).seed
        for name in ("operator", "aggregator", "pi-0")
    }
    assert open_hosts(seeds.pop("operator"), sealed, "pi-0", UID) == HOSTS
    for seed in seeds.values():
        with pytest.raises(CryptoError):
            open_hosts(seed, sealed, "pi-0", UID)


def test_every_signing_key_can_be_sealed_to():
    for seed in (bytes([number]) * 32 for number in range(50)):
        sealed = HostSealer(Signer(seed).public, "shop").seal(HOSTS, UID)
        assert open_hosts(seed, sealed, "shop", UID) == HOSTS


def test_the_sealed_text_tells_nothing_by_its_size_or_by_repeating():
    longest = SealedHosts(*["ffff:" * 7 + "ffff"] * 2, "ü" * 500, "x" * 500)
    texts = [SEALER.seal(each, UID) for each in (HOSTS, HOSTS, longest, SealedHosts(*[""] * 4))]
    assert len(set(texts)) == 4 and len(set(map(len, texts))) == 1


def test_the_operator_sees_the_real_hosts_and_the_page_s_pseudonyms():
    opened = with_real_names(event(SEALER.seal(HOSTS, UID)), SEED)
    assert (opened["src_ip"], opened["incident"]["src_pseudonym"]) == (HOSTS.src_ip, "host-aa")
    assert opened["incident"]["reason"] == f"{HOSTS.src_host} scanned 192.168.1.9"


@pytest.mark.parametrize(
    "forged",
    [
        event(SEALER.seal(HOSTS, "8-0123abcd")),
        event(SEALER.seal(HOSTS, UID), node="office"),
        *(event(each) for each in ("", "AAAA", "not base64 ü", None, ["list"], "A" * 64)),
    ],
)
def test_hosts_that_were_moved_or_damaged_are_reported_and_not_shown(forged, caplog):
    assert with_real_names(forged, SEED)["src_ip"] == "host-aa"
    assert "cannot be decrypted" in caplog.text
