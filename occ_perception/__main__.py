"""`python -m occ_perception`, the same as `occ-perception`."""

import sys

from occ_perception.cli import main

sys.exit(main())
