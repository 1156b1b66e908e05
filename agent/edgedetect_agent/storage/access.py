"""Checks that a command or the page can open a database that the agent has made."""

from pathlib import Path

from edgedetect_shared.errors import UserError
from edgedetect_shared.system import damage


def must_open_read_only(database: Path, if_missing: str) -> bool:
    """Raises a UserError if the file is another user's, or is missing.

    `if_missing` is the first sentence of the message about a missing file.
    """
    try:
        return damage.cannot_be_written(database)
    except PermissionError:
        raise UserError(f"No permission to open {database}. Run this with sudo.") from None
    except (FileNotFoundError, NotADirectoryError):
        raise UserError(
            f"{if_missing} Give the same --config or --state-dir as the agent has. For the "
            "installed service, run this with sudo."
        ) from None
