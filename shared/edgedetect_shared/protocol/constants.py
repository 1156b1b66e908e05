"""The protocol's constants that are needed by processes which never load its messages."""

# The largest message is a checkpoint, at about 24 bytes a parameter: room for 150,000 of them.
MAX_MESSAGE_BYTES = 4 << 20
MAX_TEXT = 300
MAX_FACTS = 64
MAX_ALLOW_ENTRIES = 1000
DISMISS_WIDELY = "dismiss widely"
WITHDRAW = "withdraw"
