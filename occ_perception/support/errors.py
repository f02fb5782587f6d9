"""The one error that users are meant to see."""

BAD_INPUT = 2
"""The exit status for a fault that starting again would not cure."""


class InputError(Exception):
    """Bad input. The message is one line that names the cause and the fix."""
