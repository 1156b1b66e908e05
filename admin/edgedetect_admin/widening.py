"""Gives a fleet's model the columns of this release, and keeps its lessons."""

from edgedetect_admin import changes
from edgedetect_admin.display import DIGEST_DIGITS
from edgedetect_admin.folder import Folder
from edgedetect_admin.orders import Operator
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.arrays import Rows
from edgedetect_shared.model.classifier import Model
from edgedetect_shared.model.widening import widened_model


def widen(operator: Operator, starter: Model, public_rows: Rows) -> str:
    """Returns what was done, in words."""
    with Folder.editing(operator.path) as folder:
        with operator.remote(folder) as remote:
            status, model = remote.status(), remote.model()
        if model.columns == starter.columns:
            return "The fleet's model already reads every column of this release."
        # Nodes of the first release report no version, and could not use the wider model.
        if behind := [node.name for node in status.nodes if "version" not in node.facts]:
            raise UserError(
                f"These nodes have not reported that they run this release: {', '.join(behind)}. "
                "Upgrade or revoke them, and try again once `fleet status` shows their version."
            )
        try:
            wider = widened_model(model, starter, public_rows)
        except ValueError:
            raise UserError(
                "The fleet's model was not trained from the starter model, so it cannot be "
                "widened. To start again from this release's starter model, run `fleet rollback "
                "starter`."
            ) from None
        changes.roll_back(folder, wider)
        with operator.remote(folder) as remote:
            waiting = sorted(remote.publish())
    done = (
        f"Model {wider.digest.hex()[:DIGEST_DIGITS]} detects exactly what the previous model did, "
        "and can now learn from every column."
    )
    return f"{done}\nNot acknowledged yet by {', '.join(waiting)}." if waiting else done
