"""Checks that several of the model tests make."""

import os
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

from occ_perception.geometry.boxes import iou_2d
from occ_perception.support.errors import InputError


@contextmanager
def refused(pattern):
    """Expect one line that names a cause and then a fix."""
    with pytest.raises(InputError, match=pattern) as caught:
        yield
    assert "\n" not in str(caught.value)
    assert "; " in str(caught.value)


def run_python(code, *arguments, path=(), **environment):
    """What a fresh interpreter prints."""
    search = os.pathsep.join(os.path.abspath(folder) for folder in (*path, *sys.path))
    child = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": search, **environment},
        capture_output=True,
        text=True,
        check=False,
    )
    assert child.returncode == 0, child.stderr
    return child.stdout


def assert_same_objects(found, reference, iou):
    """Nine in ten of each side's confident detections are on the other side too, with the same
    class."""
    for ours, theirs in ((found, reference), (reference, found)):
        matches = (iou_2d(ours.boxes, theirs.boxes) > iou) & (
            np.array(ours.classes)[:, None] == theirs.classes
        )
        confident = ours.scores > 0.7
        assert confident.sum() >= 5
        assert matches.any(axis=1)[confident].mean() >= 0.9
