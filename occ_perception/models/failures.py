"""Turns what third-party packages lack or raise into one line."""

from importlib.util import find_spec

from occ_perception.errors import InputError


def first_line(error: BaseException) -> str:
    """The start of an exception's message."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(".")


def require(extra: str, purpose: str, *modules: str) -> None:
    """Check that optional packages are installed, without importing them."""
    if missing := [name for name in modules if find_spec(name) is None]:
        raise InputError(f"{purpose} needs {', '.join(missing)}; run: pip install 'occ_perception[{extra}]'")
