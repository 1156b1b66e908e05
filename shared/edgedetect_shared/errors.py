"""The error that users see."""


class UserError(Exception):
    """A mistake that the user can mend. Its message names the cause and the remedy.

    The command line prints it on one line and exits with status 2.
    """
