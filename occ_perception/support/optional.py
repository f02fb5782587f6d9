"""Turns what third-party packages lack or raise into one line."""

from importlib.util import find_spec

from occ_perception.support.errors import InputError


def first_line(error: BaseException) -> str:
    """The start of an exception's message."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(".")


def is_installed(module: str) -> bool:
    """Whether the module is there, without importing it."""
    parent = module.rpartition(".")[0]
    return (not parent or is_installed(parent)) and find_spec(module) is not None


def require(extra: str, purpose: str, *modules: str) -> None:
    """Check that optional packages are installed, without importing them."""
    if missing := [name for name in modules if not is_installed(name)]:
        raise InputError(
            f"{purpose} needs {', '.join(missing)}; run: pip install 'occ_perception[{extra}]'"
        )
