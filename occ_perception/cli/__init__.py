"""The `occ-perception` command.

Each subcommand is a module with `add_arguments` and `main`, which imports what it needs.
"""

import argparse
import logging
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from occ_perception import __version__
from occ_perception.support.files import user_path
from occ_perception.support.stopping import exit_status


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("type", Path, _path)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}; see {self.prog} --help\n")


def _path(text: str) -> Path:
    """A shell leaves the `~` in `--out=~/results` as it is, and an unset variable empty."""
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return user_path(text)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand and return its exit status."""
    log = logging.getLogger("occ_perception")
    log.setLevel(logging.INFO)
    log.addHandler(handler := logging.StreamHandler(sys.stderr))
    try:
        return exit_status(lambda: _run(argv))
    finally:
        log.removeHandler(handler)


def _run(argv: Sequence[str] | None) -> None:
    parser = _Parser(
        prog="occ-perception", description="Tracked amodal 3D boxes with occlusion scores."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in (found.name for found in pkgutil.iter_modules(__path__) if found.name != "options"):
        module = import_module(f"{__name__}.{name}")
        command = commands.add_parser(
            name.replace("_", "-"), help=module.__doc__, description=module.__doc__
        )
        module.add_arguments(command)
        command.set_defaults(main=module.main)
    args = parser.parse_args(argv)
    args.main(args)
