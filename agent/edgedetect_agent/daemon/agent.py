"""The capture loop."""

import json
import logging
import math
import os
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from edgedetect_agent.capture.clock import LiveClock
from edgedetect_agent.capture.files import check_readable
from edgedetect_agent.capture.frames import Frames
from edgedetect_agent.capture.live import LiveCapture, default_interface
from edgedetect_agent.config import AgentConfig
from edgedetect_agent.daemon.device_keeper import DeviceKeeper
from edgedetect_agent.daemon.flow_log import FlowLog
from edgedetect_agent.daemon.look_back import LookBack
from edgedetect_agent.daemon.metrics import Metrics
from edgedetect_agent.daemon.own_host import OwnHost, has_link
from edgedetect_agent.daemon.recent_losses import RecentLosses, Totals
from edgedetect_agent.daemon.recent_packets import RecentPackets
from edgedetect_agent.daemon.recorder import Orders, Recorder, Report
from edgedetect_agent.daemon.state_watch import StateWatch
from edgedetect_agent.detectors.evidence import EvidenceTable
from edgedetect_agent.detectors.interface import FlowBatch, Surroundings
from edgedetect_agent.federation import FleetLink
from edgedetect_agent.flows.table import FlowTable
from edgedetect_agent.incidents.incident import Incident
from edgedetect_agent.labels.sampler import FlowSampler
from edgedetect_agent.models.starter import load_detector_model
from edgedetect_agent.pipeline.choice import pipeline_for
from edgedetect_agent.power.board import Board
from edgedetect_agent.power.gauge import PowerGauge
from edgedetect_agent.power.sensors import sensor_if_any
from edgedetect_agent.threat_lists.keeper import ThreatListKeeper
from edgedetect_shared.protocol.constants import MAX_TEXT
from edgedetect_shared.system.child import Child
from edgedetect_shared.system.locking import lock
from edgedetect_shared.system.memory import release_freed_memory, share_one_heap
from edgedetect_shared.system.service import Service

# Batches this long keep light traffic cheap, and still let an alert out within two seconds.
BATCH_SECONDS = 0.25
STATUS_SECONDS, UPDATE_SECONDS, MEMORY_SECONDS = 5, 30, 3600
RELEASE_SECONDS = 10
# An alert holds only the start of a quick attack, and people look at it at once.
FIRST_UPDATE_SECONDS = 3
# A recorder that is this far behind is stuck, and the watchdog should end the daemon.
STALLED_SECONDS = 300

log = logging.getLogger(__name__)


class Agent:
    def __init__(
        self,
        config: AgentConfig,
        on_alert: Report,
        flows: Path | None = None,
        console: Child | None = None,
        capture_socket: socket.socket | None = None,
    ) -> None:
        self.state_watch, self._capture_socket = StateWatch(config.state_dir), capture_socket
        self._config, self._on_alert, self._flows_path = config, on_alert, flows
        self._allowed = self._allow_list = config.allow_list
        self._look_back = LookBack(config)
        self._clock, self._own_host, self._sampler = LiveClock(), OwnHost(), FlowSampler()
        model = load_detector_model(config.model)
        self._surroundings = Surroundings(
            model, config.new_inventory(), reads_names=config.capture.names
        )
        self._new_pipeline = pipeline_for(model, in_fleet=bool(config.fleet))
        self._live: LiveCapture | None = None
        self._fleet = config.fleet and FleetLink(
            config.fleet, config.state_dir, config.model, config.power
        )
        self._children = [child for child in (self._fleet, console) if child]
        self._taken_up: tuple[Orders, object] | None = None
        self._metrics = Metrics(config.metrics)
        self._threats = ThreatListKeeper(config.threat_lists, config.state_dir, bool(config.fleet))
        self._power = PowerGauge(sensor_if_any(config.power), Board())
        self._memories_restored, self._losses = False, RecentLosses()
        self._raised = 0
        self._due: dict[Callable[[], None], float] = {}
        self._stop_asked = False

    def run(self) -> None:
        share_one_heap()
        self._service = Service()
        with ExitStack() as stack:
            self._start(stack)
            self._service.ready()
            if self._live:
                self._watch(self._live)
            else:
                self._read_files()
        dropped = self._live.dropped if self._live else 0
        log.info(
            f"Stopped. {self._decoder.summary()}; {dropped:,} dropped; "
            f"{self._pipeline.table.evicted:,} flows ended early in a full table"
            f"{self._pipeline.reader.losses()}."
        )

    def stop(self) -> None:
        """From any thread."""
        self._stop_asked = True

    def status(self) -> dict[str, object]:
        """Counts since the start. None names an address."""
        table, recorder, live = self._pipeline.table, self._recorder, self._live
        dropped = live.dropped if live else 0
        totals = Totals(self._decoder.frames, dropped, recorder.dropped["incidents"])
        return {
            **totals._asdict(),
            **self._losses.facts(time.monotonic(), totals),
            "packets_skipped": self._decoder.skipped.total(),
            "events": self._pipeline.reader.events,
            "events_dropped": self._pipeline.reader.dropped,
            "flows": table.flows,
            "flows_open": len(table),
            "flows_evicted": table.evicted,
            "flows_allowed": self._pipeline.tracker.allowed,
            "suspects_dropped": EvidenceTable.dropped,
            "incidents": self._pipeline.tracker.raised,
            "samples_dropped": recorder.dropped["samples"],
            "hook_failures": recorder.hook_failures,
            "capturing": live is None or (live.present and has_link(live.interface)),
            "storing": recorder.trouble is None and self._device_keeper.trouble is None,
            "damage": (notice := self.state_watch.notice) and notice[:MAX_TEXT],
            "devices": len(self._surroundings.devices),
            "devices_refused": self._surroundings.devices.refused,
            "blind": live is not None and self._own_host.is_blind,
            "model": (self._surroundings.fleet_model or self._surroundings.model).digest.hex()[:12],
            "lesson_limit_reached": self._pipeline.tracker.lesson_limit.reached,
            **self._pipeline.model_detector.latency.facts(),
            **self._threats.facts,
            **self._power.facts,
        }

    def _start(self, stack: ExitStack) -> None:
        config, capture = self._config, self._config.capture
        model, origin = self._surroundings.model, {"host": socket.gethostname()}
        check_readable(capture.files)
        if not capture.files:
            origin["in_iface"] = interface = capture.interface or default_interface()
            self._live = LiveCapture(
                interface, capture.backend, capture.buffer_mb, capture.filter, self._capture_socket
            )
            stack.callback(self._live.close)
        _lock(config.state_dir, stack)
        self.state_watch.repair()
        self._recorder = recorder = Recorder(config, model, origin, self._on_alert, self._nudge)
        recorder.start()
        for child in self._children:
            stack.callback(child.stop)
        stack.callback(recorder.stop)
        self._device_keeper = DeviceKeeper(config.state_dir, self._surroundings.devices)
        self._device_keeper.start()
        stack.callback(self._device_keeper.stop)
        self.state_watch.start()
        stack.callback(self.state_watch.stop)
        flow_log = self._flows_path and stack.enter_context(closing(FlowLog(self._flows_path)))
        table = FlowTable(flow_log.write if flow_log else None)
        self._pipeline = self._new_pipeline(self._surroundings, table=table, observer=self._observe)
        self._decoder = self._pipeline.new_decoder(self._clock if self._live else None)
        if flow_log:
            self._pipeline.reader.listeners.append(flow_log.add_names)
        self._recent = RecentPackets(recorder.keep_capture)
        if capture.evidence_mb:
            self._decoder.listeners.append(self._recent.add)
            self._pipeline.reader.listeners.append(self._recent.add_names)
        stack.callback(self._finish)
        self._metrics.start()
        self._power.start()
        stack.callback(self._threats.stop)
        self._threats.start(wait=bool(capture.files))
        for child in self._children:
            child.start()

    def _watch(self, live: LiveCapture) -> None:
        log.info(f"Watching {live.interface}. State is in {self._config.state_dir}.")
        while not self._service.stopping:
            self._housekeep()
            if frames := live.collect(BATCH_SECONDS):
                self._process(frames)
            self._announce(self._pipeline.advance(self._clock.reach(live.emptied_at)))
        for frames in live.drain():
            self._process(frames)

    def _process(self, frames: Frames) -> None:
        self._announce(self._pipeline.add(self._decoder.decode(frames)))

    def _read_files(self) -> None:
        for path in self._config.capture.files:
            for packets in self._decoder.read(path):
                self._housekeep()
                self._announce(self._pipeline.add(packets))
                if self._service.stopping:
                    return
        self._finish()
        log.info(f"Read {self._decoder.summary()}.")
        while not self._service.stopping:
            self._housekeep()
            time.sleep(BATCH_SECONDS)

    def _finish(self) -> None:
        self._announce(self._pipeline.flush())
        self._recent.flush()
        self._save_memories()
        self._device_keeper.save()
        self._publish_status()

    def _announce(self, news: list[Incident]) -> None:
        self._recent.follow(news, self._pipeline.table.clock)
        self._recorder.announce(news)

    def _observe(self, batch: FlowBatch) -> None:
        self._own_host.watch(batch.snapshots)
        kinds = batch.predicted if batch.with_lessons is None else batch.with_lessons
        ages = batch.hosts["destination_age"]
        self._recorder.keep_samples(*self._sampler.choose(batch.snapshots, batch.rows, kinds, ages))
        # A file, unlike a network, can wait for the disk.
        if not self._live:
            self._recorder.wait_for_room()

    def _housekeep(self) -> None:
        recorder, now = self._recorder, time.monotonic()
        are_alive = recorder.is_alive and self._device_keeper.is_alive
        if not are_alive or not all(child.healthy() for child in self._children):
            raise RuntimeError("a thread of the agent has died")
        if now - recorder.heartbeat < STALLED_SECONDS:
            self._service.progressed()
        if recorder.known_memories is not None and not self._memories_restored:
            self._pipeline.restore(recorder.known_memories)
            self._memories_restored = True
        self._device_keeper.attend()
        model_revision = recorder.stored_up_to_model
        self._take_up_orders()
        if self._stop_asked:
            self._service.stopping = True
        self._surroundings.threat_lists = self._threats.lists
        self._look_back.follow(model_revision, self._allow_list)
        recorder.announce(self._look_back.news(self._pipeline.tracker))
        if self._raised != (raised := self._pipeline.tracker.raised):
            self._raised, due = raised, self._due.get(self._update_ongoing, math.inf)
            self._due[self._update_ongoing] = min(due, now + FIRST_UPDATE_SECONDS)
        for task, seconds in (
            (self._publish_status, STATUS_SECONDS),
            (self._update_ongoing, UPDATE_SECONDS),
            (self._save_memories, MEMORY_SECONDS),
            (release_freed_memory, RELEASE_SECONDS),
        ):
            if now >= self._due.setdefault(task, now + seconds / 5):
                self._due[task] = now + seconds
                task()

    def _take_up_orders(self) -> None:
        orders, endpoints = (
            self._recorder.orders,
            self._fleet.broker_endpoints() if self._fleet else [],
        )
        facts = endpoints, self._own_host.addresses
        if self._taken_up is None or self._taken_up[0] is not orders or self._taken_up[1] != facts:
            self._taken_up = orders, facts
            self._surroundings.fleet_model = orders.model
            self._allow_list = [
                *self._allowed,
                *orders.allowed,
                *self._own_host.broker_entries(endpoints),
            ]
            self._recorder.announce(self._pipeline.tracker.set_allow_list(self._allow_list))

    def _update_ongoing(self) -> None:
        self._own_host.refresh()
        self._recorder.update(self._pipeline.tracker.grown())

    def _save_memories(self) -> None:
        if self._memories_restored:
            self._recorder.keep_memories(self._pipeline.memories())

    def _publish_status(self) -> None:
        status = self._metrics.status = self.status()
        self._service.status(f"{status['packets']} packets, {status['incidents']} incidents")
        for child in self._children:
            child.tell(status)
        # systemd's run-time folder is in memory, so this costs the SD card nothing.
        if folder := os.environ.get("RUNTIME_DIRECTORY"):
            with suppress(OSError):
                draft = Path(folder, "status.new")
                draft.write_text(json.dumps(status))
                draft.replace(Path(folder, "status.json"))

    def _nudge(self) -> None:
        if self._fleet:
            self._fleet.report_incident({})


def _lock(state_dir: Path, stack: ExitStack) -> None:
    state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    refusal = f"Another agent is using {state_dir}. Stop it, or give this one its own --state-dir."
    stack.enter_context(lock(state_dir, refusal=refusal))
