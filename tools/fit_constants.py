"""Refit occ_perception/fitted.json to labelled data. docs/architecture.md has the method."""

import sys

from occ_perception.support.stopping import exit_status
from occ_perception.training.constants.command import fit_constants

if __name__ == "__main__":
    sys.exit(exit_status(fit_constants))
