"""Reads the rows of a run, and settles how many clients it has."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from edgedetect_lab.data.hold_out import HoldOut, Parts, load_parts
from edgedetect_lab.data.reading import ReadingOptions
from edgedetect_lab.data.splits import grouping_of
from edgedetect_lab.simulation.scenario import Scenario
from edgedetect_shared.errors import UserError


def load_rows(
    data: Sequence[Path],
    hold_out: HoldOut,
    reading: ReadingOptions,
    split: str,
    seed: int,
    label_files: Sequence[Path] = (),
) -> Parts:
    if grouping := grouping_of(split):
        reading = replace(reading, groups=(grouping,))
    return load_parts(data, hold_out, reading, seed, label_files)


def with_clients(scenario: Scenario, parts: Parts, asked: int | None) -> Scenario:
    """A split by file or by column has a client for each group, whatever the scenario says."""
    if not (grouping := grouping_of(scenario.split)):
        return replace(scenario, clients=asked or scenario.clients)
    found = len(parts.train.groups[grouping].members())
    if found < 2 or asked not in (None, found):
        raise UserError(
            f"The split {scenario.split} gives each group of rows a client, and the training rows "
            f"have {found:,}. "
            + (
                f"Ask for that many clients, and not {asked}."
                if found > 1
                else "Use another split."
            )
        )
    return replace(scenario, clients=found)
