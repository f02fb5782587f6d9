import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from models.support import run_python

import occ_perception
from occ_perception.ros.graph import NODES, RECORDER

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_what_ros_and_pip_need(tmp_path):
    hidden = shutil.ignore_patterns(
        ".*", "__pycache__", "*.egg-info", "build", "install", "log", "out"
    )
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=hidden)
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source],
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(
        tmp_path / f"occ_perception-{occ_perception.__version__}-py3-none-any.whl"
    ) as wheel:
        names = wheel.namelist()
        scripts = wheel.read(
            next(name for name in names if name.endswith("entry_points.txt"))
        ).decode()
    for ending in (
        "perception.launch.py",
        "replay.launch.py",
        "nav2_costmap.yaml",
        "perception.rviz",
        "perception.yaml",
        "large_messages.xml",
        "packages/occ_perception",
    ):
        assert any(name.endswith(ending) for name in names), ending
    assert {str(path.relative_to(ROOT)) for path in ROOT.glob("occ_perception/**/*.py")} <= set(
        names
    )
    assert set(re.findall(r"^(\S+) =", scripts, re.MULTILINE)) == {
        "occ-perception",
        *NODES,
        RECORDER,
    }


def test_the_core_needs_no_ros_and_a_launch_file_no_numpy():
    code = """
import sys
sys.modules["rclpy"] = None
import occ_perception.ros.graph
print("numpy" in sys.modules)
from occ_perception import *
import occ_perception.cli, occ_perception.datasets.recording
print(Pipeline.__name__, "torch" in sys.modules)
"""
    assert run_python(code).split() == ["False", "Pipeline", "False"]


def test_the_readme_example_runs(street_bag):
    from occ_perception.datasets.recording import open_recording

    frame = next(iter(open_recording(street_bag)))
    view = frame.views[0]
    scan = frame.scans[0]
    names = {
        "image": view.image,
        "points": scan.points,
        "base_from_camera": view.output_from_camera,
    }
    names["base_from_lidar"] = scan.output_from_lidar
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1], names)
    assert "car" in {item.label for item in names["objects"]}
