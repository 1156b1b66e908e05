"""The options that make up an allow entry, for one node and for the fleet alike."""

import functools
import time
from collections.abc import Callable
from typing import Any

import click

from edgedetect_shared.errors import UserError, as_user_error

# Each is also a key of an entry in the config.
_CONDITIONS = {
    "src": ("ADDRESS", "The address or network that started the flow."),
    "dest": ("ADDRESS", "The address or network that the flow went to."),
    "device": ("NAME", "Instead of --src: a device by its name, whatever address it has."),
    "mac": ("MAC", "Instead of --src: the device with this MAC."),
    "dest_device": ("NAME", "Instead of --dest: a device, by its name or MAC."),
    "domain": (
        "DOMAIN",
        "The host name that the flow went to, or a domain that contains that name.",
    ),
    "proto": ("PROTOCOL", "tcp, udp, icmp, arp or a number."),
    "port": ("NUMBER", "The port that the flow went to."),
    "class": ("CLASS", "The class of incident, such as PortScan."),
    "until": ("TIME", "When the entry expires, such as '2027-06-30 18:00'."),
}


def entry_options(function: Callable[..., None]) -> Callable[..., None]:
    """Passes them on as `entry` and `note`."""

    @click.option("--for", "span", metavar="SPAN", help="Instead of --until: 30min, 12h, 7d...")
    @click.option("--note", default="", help="The reason for the entry, which the list shows.")
    @functools.wraps(function)
    def run(*arguments: Any, span: str | None, note: str, **options: Any) -> None:
        import msgspec

        from edgedetect_agent.labels.allow_rule import Allow
        from edgedetect_shared.protocol.messages import MAX_TEXT
        from edgedetect_shared.text.times import parse_span

        given = {key: value for key in _CONDITIONS if (value := options.pop(key)) is not None}
        if span and "until" in given:
            raise UserError("Give either --until or --for.")
        if len(note) > MAX_TEXT or not note.isprintable():
            raise UserError(f"A note must be one line of at most {MAX_TEXT} characters.")
        now = time.time_ns() // 1000
        with as_user_error():
            entry = msgspec.convert(given, Allow).entry
            if span is not None:
                entry = msgspec.structs.replace(entry, until=now + parse_span(span))
        if entry.until is not None and entry.until <= now:
            raise UserError("That entry would already have expired. Give a time in the future.")
        function(*arguments, entry=entry, note=note, **options)

    command: Callable[..., None] = run
    for key, (metavar, text) in reversed(_CONDITIONS.items()):
        kind = click.IntRange(0, 65535) if key == "port" else None
        command = click.option(
            f"--{key.replace('_', '-')}", key, type=kind, metavar=metavar, help=text
        )(command)
    return command
