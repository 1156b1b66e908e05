"""Updates that are too many for the aggregator's inbox, or too large for a slow link."""

import psutil

from edgedetect_shared.learning import TrainingSettings
from edgedetect_shared.protocol import messages as m
from edgedetect_shared.protocol.bundle import Bundle
from edgedetect_shared.protocol.constants import MAX_MESSAGE_BYTES
from edgedetect_shared.protocol.roster import AGGREGATOR, BROKER
from tests.federation.keys import SMALL_BITS
from tests.federation.live import connected
from tests.federation.world import SCHEDULE, World


def test_updates_that_overflow_the_inbox_are_sent_again_until_all_are_in(tmp_path):
    options = {"baseline": "none", "training": TrainingSettings(compression="float32")}
    world, arrivals = World(tmp_path, 24, options=options), []

    def takes_six_a_second(receiver, payload):
        if not isinstance(world.read(payload), m.BaselineSubmission):
            return payload
        arrivals.append(world.now)
        return payload if arrivals.count(world.now) <= 6 else None

    world.intercept = takes_six_a_second
    world.train(1, seconds=int(4 * SCHEDULE.retry_seconds))
    (result,) = world.sent(m.Result)
    assert len(arrivals) == 24 + 18 + 12 + 6 and len(result.certificate.tally.senders) == 24


def test_the_largest_message_passes_the_broker_and_is_not_queued_behind_itself(live):
    fleet = live("a", "b", "c", bits=SMALL_BITS)
    fleet.start(BROKER)
    broker = psutil.Process(fleet.processes.running[BROKER].pid)
    topic, update = (
        Bundle.load(fleet.folder.bundle("a")).topics.sent_by("a"),
        bytes(MAX_MESSAGE_BYTES),
    )
    with (
        connected(fleet.folder.bundle(AGGREGATOR), topic) as aggregator,
        connected(fleet.folder.bundle("a"), "#") as node,
    ):
        broker.suspend()
        try:
            for payload in (update, b"heartbeat", update, update, b"heartbeat"):
                node.publish(topic, payload)
        finally:
            broker.resume()

        def next_size():
            return len(aggregator.receive(60) or aggregator.receive(60))

        assert [next_size() for _ in range(3)] == [len(update), 9, 9]
        node.publish(topic, update)
        assert next_size() == len(update)
