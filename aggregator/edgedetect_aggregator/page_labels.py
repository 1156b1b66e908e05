"""Verdicts given on the fleet page, kept and repeated until their node acknowledges them."""

import math
import threading
import time
from collections.abc import Mapping

import msgspec

from edgedetect_aggregator.coordinator import Coordinator
from edgedetect_shared.errors import UserError
from edgedetect_shared.protocol.messages import MAX_LABELS, LabelOrder, PageLabels

SAVED_AS = "page labels"
RESEND_SECONDS = 10
_HIGHEST_COUNTER = 2**53 - 1


class WaitingLabels:
    """`give` and `verdict_on` are for any thread. A label's counter is 0 until `attend` sees it."""

    def __init__(self, saved: Mapping[str, bytes]) -> None:
        self._saved = saved.get(SAVED_AS, msgspec.msgpack.encode({}))
        self._waiting = msgspec.msgpack.decode(self._saved, type=dict[str, list[LabelOrder]])
        self._sent: dict[str, float] = {}
        self._lock = threading.Lock()

    def give(self, node: str, instance: str, incident: int, verdict: str, uid: str = "") -> None:
        with self._lock:
            labels = self._waiting.setdefault(node, [])
            if len(labels) >= MAX_LABELS:
                raise UserError(
                    f"{len(labels)} labels are already waiting for {node}. Bring it online before "
                    "you send more."
                )
            labels.append(LabelOrder(0, instance, incident, verdict, uid, time.time_ns() // 1000))
            self._sent.pop(node, None)

    def verdict_on(self, node: str, instance: str, incident: int) -> str | None:
        with self._lock:
            labels = self._waiting.get(node, [])
            given = [
                each for each in labels if (each.instance, each.incident) == (instance, incident)
            ]
        return given[-1].verdict if given else None

    def attend(self, coordinator: Coordinator) -> None:
        with self._lock:
            for name in list(self._waiting):
                self._attend_to(name, coordinator)
            if (content := msgspec.msgpack.encode(self._waiting)) != self._saved:
                self._saved = content
                coordinator.outlet.save(SAVED_AS, content)

    def _attend_to(self, name: str, coordinator: Coordinator) -> None:
        node = coordinator.nodes.get(name)
        labels: list[LabelOrder] = []
        # Its verdicts also wait while it takes none, and the page says so.
        if node and (not node.beat or node.beat.last_page_label is None):
            return
        if node and node.beat and (taken := node.beat.last_page_label) is not None:
            for label in self._waiting[name]:
                following = min((labels[-1].counter if labels else taken) + 1, _HIGHEST_COUNTER)
                label = msgspec.structs.replace(label, counter=label.counter or following)
                if label.counter > taken and label.instance == node.beat.instance:
                    labels.append(label)
        if not labels:
            del self._waiting[name]
            return
        self._waiting[name], now = labels, coordinator.clock()
        if now - self._sent.get(name, -math.inf) >= RESEND_SECONDS:
            self._sent[name] = now
            coordinator.outlet.send(name, PageLabels(name, tuple(labels)))
