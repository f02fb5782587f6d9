"""The error that a user can fix."""


class InputError(Exception):
    """Bad input. The message is one line that names the cause and the fix."""
