"""The process that serves a node's page and sends its messages. Each note holds a status."""

import logging
import sqlite3
import sys
import time

import msgspec

from edgedetect_console.node.link import ConsoleOrders
from edgedetect_console.node.view import NodeView
from edgedetect_console.services import serve_page, start_sending
from edgedetect_shared.errors import UserError
from edgedetect_shared.system.child import Parent
from edgedetect_shared.system.memory import share_one_heap

log = logging.getLogger(__name__)

REFRESH_SECONDS = 1


def main() -> None:
    share_one_heap()
    daemon = Parent()
    try:
        _serve(daemon.orders(ConsoleOrders), daemon)
    except (UserError, OSError, sqlite3.Error) as error:
        log.error("The console stops: %s", error)
        sys.exit(2)


def _serve(orders: ConsoleOrders, daemon: Parent) -> None:
    view, config = NodeView(orders), orders.console
    daemon.listen(lambda note: view.take_status(msgspec.json.decode(note)))
    view.refresh()
    if config.page.enabled:
        from edgedetect_console.node.screens import NodeScreens
        from edgedetect_console.page.app import create_app

        serve_page(create_app(config, NodeScreens(view)), config)
    start_sending(config, view)
    while True:
        daemon.progressed()
        time.sleep(REFRESH_SECONDS)
        view.refresh()


if __name__ == "__main__":
    main()
