"""What to do about a node's problems, in the same words on the page and from `doctor`."""

BLIND = "Make this node the gateway or access point, or plug it into a switch's mirror port."
DAMAGE = (
    "Whatever could not be read is lost, unless you restore a backup. Replace the SD card if this "
    "happens again. To clear this notice, delete the folder `damaged` in the state folder."
)
DROPPING = "Raise capture.buffer_mb, or leave bulk traffic out with capture.filter."
LINK_DOWN = "Check the cable, and run `ip link set {interface} up`."
