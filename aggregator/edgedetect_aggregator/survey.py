"""Reads the fleet's status from the coordinator."""

from collections.abc import Collection

from edgedetect_aggregator import health
from edgedetect_aggregator.coordinator import Coordinator
from edgedetect_aggregator.health import Problem
from edgedetect_aggregator.round import Phase, Round
from edgedetect_aggregator.status import FleetStatus, NodeStatus
from edgedetect_shared.protocol.roster import AGGREGATOR

NAMES_SHOWN = 10
CLONED = "two devices use this identity, as after cloning a card: enroll each under its own name"


def is_stalled(coordinator: Coordinator, patience: float) -> bool:
    roster = coordinator.fleet_state.roster
    if running := coordinator.round:
        return running.phase is Phase.SPOILED or coordinator.clock() - running.opened > patience
    return bool(coordinator.plan.rounds_left) and len(roster.agents) >= roster.min_senders


def fleet_status(coordinator: Coordinator) -> FleetStatus:
    fleet_state, running, plan = coordinator.fleet_state, coordinator.round, coordinator.plan
    return FleetStatus(
        roster=fleet_state.roster.counter,
        lineage=fleet_state.roster.origin.lineage,
        step=fleet_state.rank[2],
        model=fleet_state.head.model.digest.hex() if fleet_state.head else "",
        phase=running.phase.value if running else "stalled" if plan.rounds_left else "resting",
        explanation=explain(coordinator),
        rounds_left=plan.rounds_left,
        last_order=plan.last_order,
        senders=list(running.selection.senders) if running and running.selection else [],
        nodes=[node_status(coordinator, name) for name in coordinator.nodes],
        dropped=dict(coordinator.dropped),
    )


def node_status(coordinator: Coordinator, name: str) -> NodeStatus:
    node, fleet_state = coordinator.nodes[name], coordinator.fleet_state
    sends, holds = name in fleet_state.roster.agents, name in fleet_state.roster.holders
    status = NodeStatus(name=name, sends=sends, holds=holds, state="never heard")
    status.overdue, status.facts = not coordinator.is_present(name), node.facts
    problems = health.problems(node.facts)
    if fault := coordinator.plan.faults.get(name):
        problems.append(Problem(f"proven fault: {fault}"))
    if beat := node.beat:
        level = (beat.roster, beat.rank) == (fleet_state.roster.counter, fleet_state.rank)
        status.state = "silent" if status.overdue else "up to date" if level else "behind"
        status.heard_seconds_ago = round(coordinator.clock() - node.heard, 1)
        status.instance, status.roster, status.step = beat.instance, beat.roster, beat.rank[2]
        status.takes_page_labels = beat.last_page_label is not None
        refused = node.facts.get("model_refused")
        said = [
            node.cloned and CLONED,
            beat.cannot_send,
            beat.cannot_hold,
            refused and f"refused the model: {refused}",
        ]
        problems += [Problem(str(text)) for text in said if text]
    elif last := node.remembered:
        status.state = "silent"
        status.heard_seconds_ago = round(coordinator.clock() - last.heard, 1)
        status.instance, status.takes_page_labels = last.instance, last.takes_page_labels
    status.set_problems(problems)
    return status


def _listed(names: Collection[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(sorted(names)[:NAMES_SHOWN]) + more


def explain(coordinator: Coordinator) -> str:
    fleet_state, roster = coordinator.fleet_state, coordinator.fleet_state.roster
    if len(roster.agents) < roster.min_senders:
        return (
            f"The fleet is too small to train: a round needs {roster.min_senders} agents, and "
            f"{len(roster.agents)} are enrolled. Detection is not affected."
        )
    if not fleet_state.scheme.can_sum:
        return (
            "The fleet has too few nodes to share a key. Enroll more nodes. Detection is not "
            "affected."
        )
    if problem := fleet_state.method_problem or coordinator.plan.faults.get(AGGREGATOR):
        return problem
    if not fleet_state.context:
        return "Waiting for the model that the roster names. Run `fleet publish`."
    if not coordinator.round:
        return "Training is idle. New labels, the schedule or `fleet train` will start it."
    waiting = _waiting_for(coordinator.round, roster.min_senders)
    return f"Step {fleet_state.rank[2] + 1} ({coordinator.plan.reason}): {waiting}."


def _waiting_for(running: Round, min_senders: int) -> str:
    holders = _listed(running.missing_holders())
    match running.phase:
        case Phase.COLLECTING:
            waits = []
            if missing := running.missing_senders():
                waits.append(f"updates from {_listed(missing)}")
            if len(running.ready) < running.threshold:
                short = running.threshold - len(running.ready)
                waits.append(f"{short} more of the holders {holders}")
            elif sum(answered is None for answered in running.ready.values()) < running.threshold:
                waits.append(
                    "the same updates that the key holders have already summed. If those do not "
                    "come, run `fleet reopen`"
                )
            return (
                f"{len(running.submissions)} updates are in, and {min_senders} are needed; "
                f"waiting for {' and for '.join(waits) or 'valid updates'}"
            )
        case Phase.DECRYPTING if running.left_out_a_cheat:
            return (
                "a sender spoiled the sum and was left out; waiting for partial decryptions from "
                f"{holders}, which must be upgraded to this release to give them"
            )
        case Phase.DECRYPTING:
            return f"waiting for partial decryptions from {holders}"
        case Phase.VOUCHING:
            return f"waiting for signatures from {holders}"
    suspects = running.unproven_senders()
    if running.phase is Phase.CHECKING:
        return (
            f"the sum is spoiled; waiting for {_listed(suspects)} to prove that their votes are "
            "in range"
        )
    if len(suspects) == 1:
        reason = (
            f"Without it there are fewer than the {min_senders} senders that a sum needs"
            if len(running.vote_checks.keys() - suspects) < min_senders
            else "The proofs are too large to pass on to the key holders"
        )
        return (
            f"the sum is spoiled and was discarded. {suspects[0]} spoiled it, because every other "
            f"sender has proved that its votes are in range. {reason}, so the round cannot go on "
            f"by itself. Run `fleet revoke {suspects[0]}`"
        )
    return (
        "the sum is spoiled and was discarded. These senders have not proved that their votes are "
        f"in range, and at least one of them spoiled it: {_listed(suspects)}. An honest node "
        "cannot give that proof after a restart, or before it is upgraded. Run `fleet revoke` on "
        "a suspect, or run `fleet reopen` to try the round again"
    )
