"""Whole capture files to flows, incidents or devices, with an account of each file in the log."""

import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TextIO

from edgedetect_agent.batches.addresses import Network
from edgedetect_agent.capture.decoder import Decoder
from edgedetect_agent.capture.files import STANDARD_INPUT, check_readable
from edgedetect_agent.detectors.interface import Surroundings
from edgedetect_agent.devices.inventory import Inventory
from edgedetect_agent.flows.export import FlowWriter
from edgedetect_agent.flows.names import FlowNames
from edgedetect_agent.flows.roles import from_clients
from edgedetect_agent.flows.table import FlowTable
from edgedetect_agent.incidents.allow_list import AllowEntry
from edgedetect_agent.incidents.incident import Incident
from edgedetect_agent.incidents.tracker import IncidentTracker
from edgedetect_agent.pipeline.choice import pipeline_for
from edgedetect_agent.pipeline.recordings import Recording, can_be_reread, recordings
from edgedetect_agent.pipeline.steps import capture_steps
from edgedetect_agent.protocols.reader import EventReader
from edgedetect_shared.errors import UserError
from edgedetect_shared.system import outputs
from edgedetect_shared.system.durable import replacing
from edgedetect_shared.text.words import counted

# A little above the peak of a scan under any flood.
_BYTES_FOR_A_SCAN = 150_000_000

log = logging.getLogger(__name__)


def scan_captures(
    paths: Sequence[Path],
    surroundings: Surroundings,
    allow_list: Sequence[AllowEntry] = (),
    joined: bool = False,
    on_scanned: Callable[[str, list[Incident], Inventory], None] | None = None,
    every_core: bool = False,
) -> Iterator[tuple[Path, Incident]]:
    """Each incident comes with the file in which it began.

    `on_scanned` gets each recording's name, incidents and devices. It keeps the scan in this
    process, and so does a pipe.
    """
    pipeline_type = pipeline_for(surroundings.model)

    def scan(recording: Recording) -> list[Incident]:
        own = replace(surroundings, devices=surroundings.devices.empty_copy())
        pipeline = pipeline_type(own, IncidentTracker(allow_list))
        decoder = pipeline.new_decoder()
        incidents = pipeline.scan(recording.packets(decoder))
        outcome = counted(len(incidents), "incident")
        _account(recording, decoder, pipeline.table, pipeline.reader, outcome)
        if on_scanned:
            on_scanned(str(recording), incidents, own.devices)
        # These lead back to the detectors, a circle that would keep all tables until a collection.
        own.devices.on_forget.clear()
        return incidents

    found = recordings(paths, joined=joined)
    results: Iterator[list[Incident]] = map(scan, found)
    if every_core and not on_scanned and len(found) > 1 and all(map(can_be_reread, paths)):
        # Imported late, since the scan of a single capture would pay for it in time and memory.
        from edgedetect_shared.system.parallel import in_parallel

        results = in_parallel(scan, found, _BYTES_FOR_A_SCAN)
    for recording, incidents in zip(found, results, strict=True):
        yield from ((recording.path_at(incident.start), incident) for incident in incidents)


def devices_in(
    paths: Sequence[Path],
    local_networks: Sequence[Network] | None = None,
    names: bool = True,
    joined: bool = False,
) -> Inventory:
    """One inventory for all the captures."""
    inventory = Inventory(local_networks, keep_days=None, keep_names=names)
    (everything,) = recordings(paths, joined=True)
    for recording in [everything] if joined else (Recording([each]) for each in everything.paths):
        reader, table, before = EventReader(names=names), FlowTable(), len(inventory)
        decoder = Decoder(on_payloads=reader.read)
        for step in capture_steps(recording.packets(decoder), table, reader):
            inventory.observe(from_clients(step.snapshots), step.events)
        inventory.pause()
        outcome = counted(max(len(inventory) - before, 0), "more device" if before else "device")
        _account(recording, decoder, table, reader, outcome)
    if inventory.refused:
        log.warning(
            "Warning: the device list is full, so some MACs are left out. Most of them are "
            "probably forged."
        )
    return inventory


def write_flows(paths: Sequence[Path], output: Path) -> None:
    with open_flow_file(paths, output) as file:
        writer = FlowWriter(file)
        for path in paths:
            reader, table, before = EventReader(), FlowTable(writer.write), writer.rows
            decoder, writer.names = Decoder(on_payloads=reader.read), FlowNames()
            reader.listeners.append(writer.names.add)
            for _ in capture_steps(decoder.read(path), table, reader):
                pass
            _account(path, decoder, table, reader, counted(writer.rows - before, "flow"))


def open_flow_file(
    paths: Sequence[Path], output: Path, kind: outputs.OutputKind = outputs.FLOWS
) -> AbstractContextManager[TextIO]:
    check_readable([path for path in paths if not path.is_dir()])
    if output.is_file() and any(path.is_file() and output.samefile(path) for path in paths):
        raise UserError(f"{output} is one of the input captures. Name another file to write to.")
    if output == STANDARD_INPUT:
        return nullcontext(sys.stdout)
    kind.check(output)
    if output.is_symlink() or (output.exists() and not output.is_file()):
        return output.open("w")
    # Flows are private: the file gets the permissions that a plain write would leave it with.
    if output.exists():
        output.open("a").close()
        return replacing(output, output.stat().st_mode & 0o777)
    os.umask(umask := os.umask(0o077))
    return replacing(output, 0o666 & ~umask)


def check_link_type(path: Path | Recording, decoder: Decoder) -> None:
    if decoder.frames and decoder.skipped["unknown link type"] == decoder.frames:
        raise UserError(
            f"{path} has a link type that EdgeDetect cannot read. Capture on an Ethernet, "
            "Wi-Fi, loopback or raw IP interface."
        )


def _account(
    path: Path | Recording, decoder: Decoder, table: FlowTable, reader: EventReader, outcome: str
) -> None:
    check_link_type(path, decoder)
    evicted = f"; {table.evicted:,} flows ended early in a full table" if table.evicted else ""
    log.info(f"{path}: {decoder.summary()}; {outcome}{evicted}{reader.losses()}")
