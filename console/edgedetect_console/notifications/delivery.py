"""Hands a message to Apprise.

Apprise takes about 30 MB and is rarely needed, so the daemons run it as a short-lived process. That
also puts a limit on how long a receiver can hold up the others.
"""

import logging
import subprocess
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import msgspec

from edgedetect_shared.errors import UserError

if TYPE_CHECKING:
    from apprise import Apprise

# Enough for a busy Pi Zero to load Apprise, and then for a slow mail server.
TIMEOUT_SECONDS = 120


class Notification(NamedTuple):
    title: str
    body: str
    tone: Literal["failure", "warning", "success"]


def deliver(url: str, message: Notification) -> bool:
    # The URL may hold a password, so it must not show in the list of processes.
    command, order = [sys.executable, "-P", "-m", __name__], msgspec.json.encode((url, message))
    try:
        return not subprocess.run(command, input=order, timeout=TIMEOUT_SECONDS).returncode
    except (subprocess.TimeoutExpired, OSError):
        return False


def deliver_here(url: str, message: Notification) -> bool:
    from apprise import NotifyFormat, NotifyType

    tone, text = NotifyType(message.tone), NotifyFormat.TEXT
    return bool(_service(url).notify(message.body, message.title, tone, body_format=text))


def check_urls(urls: Sequence[str]) -> None:
    for index, url in enumerate(urls):
        if len(_service(url)) != 1:
            raise UserError(
                f"{receiver_name(index)} is not a complete Apprise URL. Write a webhook as "
                "jsons://HOST/PATH, and mail as mailtos://USER:PASSWORD@HOST. "
                "https://appriseit.com lists the other services."
            )


def send_test(urls: Sequence[str], sender: str) -> None:
    if not urls:
        raise UserError(
            "The config names no receiver for notifications. Add one under notify.urls."
        )
    message = Notification(
        f"EdgeDetect {sender}: a test", "Notifications reach you here.", "success"
    )
    if failed := [receiver_name(n) for n, url in enumerate(urls) if not deliver_here(url, message)]:
        raise UserError(
            f"The message was not delivered to {', '.join(failed)}. Check the URL and the network."
        )


def receiver_name(index: int) -> str:
    return f"notify.urls[{index}]"


def _service(url: str) -> "Apprise":
    """It is empty if the URL, or any part of a list in it, is wrong."""
    from apprise import Apprise, AppriseAsset

    # No logo, which a service would fetch from a third party at each message.
    asset, its_log = AppriseAsset(async_mode=False), logging.getLogger("apprise")
    asset.app_id = asset.app_desc = "EdgeDetect"
    asset.app_url = asset.image_url_mask = asset.image_url_logo = ""
    # Its complaints about a URL quote it, with only a guess at which parts are secret.
    its_log.setLevel(logging.CRITICAL)
    if not (service := Apprise(asset=asset)).add(url):
        service.clear()
    its_log.setLevel(logging.WARNING)
    return service


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    sys.exit(
        not deliver_here(
            *msgspec.json.decode(sys.stdin.buffer.read(), type=tuple[str, Notification])
        )
    )
