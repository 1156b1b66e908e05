"""Mosquitto's settings, for the fleet's broker and for a site's broker bridged to it."""

from edgedetect_shared.protocol.address import Broker, Topics
from edgedetect_shared.protocol.bundle import BROKER_FOLDER
from edgedetect_shared.protocol.constants import MAX_MESSAGE_BYTES
from edgedetect_shared.protocol.membership import CA_FILE, CERTIFICATE_FILE, KEY_FILE

CONFIG_FILE, ACL_FILE, REVOCATIONS_FILE = "mosquitto.conf", "acl", "crl.pem"


def mosquitto_config(port: int, folder: str = BROKER_FOLDER, host: str = "") -> str:
    return f"""\
# This bundle goes in {folder}.
listener {f"{port} {host}".strip()}
cafile {folder}/{CA_FILE}
certfile {folder}/{CERTIFICATE_FILE}
keyfile {folder}/{KEY_FILE}
crlfile {folder}/{REVOCATIONS_FILE}
require_certificate true
use_identity_as_username true
use_username_as_clientid true
allow_anonymous false
acl_file {folder}/{ACL_FILE}
max_packet_size {MAX_MESSAGE_BYTES + 1024}
# Every node's update may be on its way to the aggregator at once.
max_queued_messages 20000
max_queued_bytes {128 << 20}
set_tcp_nodelay true
# With persistence on, save each retained order at once, and not every half hour.
autosave_on_changes true
autosave_interval 1
"""


def bridge_config(hub: Broker, topics: Topics) -> str:
    """It asks for every node's topics, and the hub's access list passes only its own site's."""
    inward = topics.everyone, topics.order("+"), topics.sent_to("+"), topics.labels("+")
    routes = "\n".join(f"topic {topic} in 0" for topic in inward)
    return f"""
connection fleet
address {hub.host}:{hub.port}
bridge_cafile {BROKER_FOLDER}/{CA_FILE}
bridge_certfile {BROKER_FOLDER}/{CERTIFICATE_FILE}
bridge_keyfile {BROKER_FOLDER}/{KEY_FILE}
bridge_protocol_version mqttv311
cleansession true
notifications false
keepalive_interval 30
restart_timeout 2 20
topic {topics.sent_by("+")} out 0
{routes}
"""


def bridge_access(party: str, nodes: list[str], topics: Topics) -> str:
    """The hub sees one identity for a whole site, which may speak for that site's nodes alone."""
    return f"\nuser {party}\n" + "".join(
        f"topic write {topics.sent_by(node)}\n"
        f"topic read {topics.sent_to(node)}\n"
        f"topic read {topics.labels(node)}\n"
        for node in nodes
    )
