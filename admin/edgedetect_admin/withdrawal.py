"""Takes a wrong lesson out of the fleet's model, and lets the fleet learn the others again."""

from collections.abc import Sequence

from edgedetect_admin import changes
from edgedetect_admin.display import DIGEST_DIGITS
from edgedetect_admin.folder import Folder
from edgedetect_admin.orders import Operator
from edgedetect_aggregator.status import StoredModel
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.classifier import load_model


def withdraw(operator: Operator, nodes: Sequence[str], since: int) -> str:
    """`since` is in microseconds. Returns what was done, in words."""
    with Folder.editing(operator.path) as folder:
        with operator.remote(folder) as remote:
            status = remote.status()
            instances = {node.name: node.instance for node in status.nodes}
            if unknown := [name for name in nodes if not instances.get(name)]:
                raise UserError(
                    f"The aggregator has not heard from a node called {unknown[0]!r}. `fleet "
                    "status` lists the nodes. If the node no longer exists, use `fleet rollback`."
                )
            if digest := last_model_before(status.history, status.lineage, since / 1e6):
                model = remote.model(digest)
            else:
                model = load_model(folder.model_path(bytes.fromhex(folder.book.first_model)))
            away = [n for n in dict.fromkeys(nodes) if not remote.withdraw(n, instances[n], since)]
        changes.roll_back(folder, model)
        with operator.remote(folder) as remote:
            waiting = sorted(remote.publish())
            remote.train(None)
    lines = [
        f"{name} has not answered. The broker keeps the order until it comes back."
        if name in away
        else f"{name} has undone the attack labels that it was given since then."
        for name in dict.fromkeys(nodes)
    ]
    lines.append(
        f"The fleet goes back to model {model.digest.hex()[:DIGEST_DIGITS]}, and trains again on "
        "the remaining labels."
    )
    if waiting:
        lines.append(f"Not acknowledged yet by {', '.join(waiting)}.")
    return "\n".join(lines)


def last_model_before(history: Sequence[StoredModel], lineage: int, moment: float) -> str | None:
    """The digest of the present model's latest ancestor that is older than `moment`.

    A model that a rollback left behind is no ancestor, and may hold a lesson withdrawn before.
    """
    wanted: tuple[int, int] | None = lineage, 2**63
    for each in sorted(history, key=lambda each: (each.lineage, each.step), reverse=True):
        if wanted and each.lineage == wanted[0] and each.step <= wanted[1]:
            if each.time < moment:
                return each.digest
            if each.step == 0:
                earlier = (e for e in history if e.digest == each.digest and e.lineage < wanted[0])
                wanted = min(((e.lineage, e.step) for e in earlier), default=None)
                if wanted is None:
                    return each.digest
    return None
