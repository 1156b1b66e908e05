"""The error that users see."""

from collections.abc import Iterator
from contextlib import contextmanager


class UserError(Exception):
    """A mistake that the user can mend. Its message names the cause and the remedy.

    The command line prints it on one line and exits with status 2.
    """


def describe_os_error(error: OSError) -> str:
    if error.filename is None:
        return f"{error.strerror or error}."
    return f"{error.filename}: {error.strerror}. Check the path and its permissions."


@contextmanager
def as_user_error() -> Iterator[None]:
    """Around the parsing of what a user typed, whose ValueErrors are written for them."""
    try:
        yield
    except ValueError as error:
        raise UserError(f"{error}.") from error
