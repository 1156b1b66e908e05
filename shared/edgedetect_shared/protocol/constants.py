"""The protocol's constants and field types, for processes that never load its messages."""

from typing import Annotated

from msgspec import Meta

# The largest message is a checkpoint, at about 24 bytes a parameter: room for 550,000 of them.
MAX_MESSAGE_BYTES = 16 << 20
MAX_TEXT = 300
MAX_FACTS = 64
MAX_ALLOW_ENTRIES = 1000
DISMISS_WIDELY = "dismiss widely"
WITHDRAW = "withdraw"

Count = Annotated[int, Meta(ge=0, lt=2**53)]
Text = Annotated[str, Meta(max_length=MAX_TEXT)]
Key = Annotated[str, Meta(max_length=64)]
Facts = Annotated[dict[Key, bool | Count | float | Text | None], Meta(max_length=MAX_FACTS)]
