"""Starts those parts that a config asks for. Each loads its libraries only then.

They end with the process: none holds anything that is not on disk.
"""

import logging
import os
import threading
import time
from collections.abc import Callable
from wsgiref.types import WSGIApplication

from edgedetect_aggregator.view import View
from edgedetect_console.notifications.notifier import Notifier
from edgedetect_console.page.address import page_url
from edgedetect_console.page.certificate import page_tls
from edgedetect_console.page.login_links import LoginLinks, Serving
from edgedetect_shared.system.console_config import ConsoleConfig
from edgedetect_shared.system.listening import serve

log = logging.getLogger(__name__)

STEP_SECONDS, AFTER_FAULT_SECONDS = 2, 60
PAGE_THREADS = 4


def start_sending(config: ConsoleConfig, view: View) -> Notifier | None:
    notifier = None
    if config.notify.urls:
        notifier = Notifier(config, view)
        _repeat(notifier.step, "Notifying")
    if config.notify.heartbeat_url:
        from edgedetect_console.notifications.heartbeat import HeartbeatSender

        _repeat(HeartbeatSender(config.notify, view).step, "The heartbeat")
    if config.home_assistant:
        from edgedetect_console.home_assistant import HomeAssistant

        _repeat(HomeAssistant(config, view).step, "Updating Home Assistant")
    return notifier


def serve_page(app: WSGIApplication, config: ConsoleConfig) -> None:
    page = config.page

    def announce(port: int) -> None:
        serving = Serving(page_url(page, port), os.getpid(), page.speaks_tls and not page.cert_file)
        try:
            LoginLinks(config.state_dir).announce(serving)
        except OSError as error:
            log.warning("`edgedetect page` will not find this page: %s.", error)

    tls = page_tls(config) if page.speaks_tls else None
    serve(app, page.address, "the page", PAGE_THREADS, tls, announce)
    log.info("`edgedetect page` prints a link that logs you in.")


def _repeat(step: Callable[[], None], what: str) -> None:
    def run() -> None:
        while True:
            time.sleep(STEP_SECONDS)
            try:
                step()
            except Exception:
                # Such as a full disk. The daemon must go on, and so must this once it is mended.
                log.exception("%s failed, and will be tried again.", what)
                time.sleep(AFTER_FAULT_SECONDS)

    threading.Thread(target=run, name=what, daemon=True).start()
