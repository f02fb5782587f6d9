"""The vehicle's recipe: tools/install.py, and then a plain `colcon build`."""

import os
import runpy
import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from occ_perception import Settings
from occ_perception.pipeline import Pipeline

ROOT = Path(__file__).parents[1]
INSTALL = runpy.run_path(str(ROOT / "tools/install.py"))
JETSON = {
    "numpy": "1.26.4",
    "cv2": "4.10.0",
    "torch": "2.5.0a0+872d972e41.nv24.8",
    "tensorrt": "10.3.0",
}


def test_what_is_installed_is_neither_asked_for_nor_free_to_change():
    asked, pins = INSTALL["plan"](INSTALL["requirements"](["gpu"]), JETSON, 12)
    assert not [name for name in asked if name.startswith(("numpy", "opencv", "torch", "tensorrt"))]
    assert {"transformers", "numba"} <= {name.partition(">")[0] for name in asked}
    assert pins == ["numpy==1.26.4", f"torch=={JETSON['torch']}", "cuda-bindings<13"]


def test_a_bare_system_gets_everything_and_an_old_numpy_is_shadowed_by_the_last_of_its_kind():
    wanted = INSTALL["requirements"](["tensorrt"])
    assert INSTALL["plan"](wanted, {}, None) == (wanted, [])
    asked, pins = INSTALL["plan"](wanted, {"numpy": "1.21.5"}, None)
    assert "numpy" in asked and pins == ["numpy==1.26.*"]


def test_tensorrt_rtx_is_the_build_for_the_drivers_cuda():
    for cuda in (12, 13):
        asked, _ = INSTALL["plan"](INSTALL["requirements"](["tensorrt"]), {}, cuda)
        assert [name[:17] for name in asked if name.startswith("tensorrt")] == [
            f"tensorrt-rtx-cu{cuda}"
        ]


@pytest.mark.parametrize(
    ("extra", "changes", "fault"),
    [
        ("gpu", {}, "export the models on another machine"),
        ("gpu", {"torch": "2.8.0+nv25"}, "no torchvision"),
        ("tensorrt", {"tensorrt": "8.6.2"}, "JetPack 6.1"),
        ("tensorrt", {"cv2": "4.2.0"}, "update OpenCV"),
        ("tensorrt", {}, None),
        ("gpu", {"torch": "2.8.0+nv25", "torchvision": "0.23.0"}, None),
    ],
)
def test_a_kept_module_must_suit_what_needs_it(extra, changes, fault):
    faults = INSTALL["faults"](INSTALL["requirements"]([extra]), JETSON | changes)
    assert fault in faults[0] if fault else not faults


@pytest.mark.parametrize(
    ("package", "version"), [("coverage", "6.2"), ("coverage", "7.4.4"), ("pillow", "9.0.1")]
)
def test_ubuntus_own_packages_do_not_satisfy_pip(package, version):
    (wanted,) = (
        each for each in map(Requirement, INSTALL["requirements"](["cpu"])) if each.name == package
    )
    assert version not in wanted.specifier


def test_the_proof_runs_a_network_and_the_pipeline():
    command = [
        sys.executable,
        "-m",
        "occ_perception.installation",
        "export",
        "openvino",
        "annotation",
        "evaluation",
    ]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def source(tmp_path):
    """It keeps the compiled code, which would take a minute to make again."""
    Pipeline(Settings()).warm_up()
    hidden = shutil.ignore_patterns(".*", "*.pyc", "*.egg-info", "build", "install", "log", "out")
    return shutil.copytree(ROOT, tmp_path / "src/occ_perception", ignore=hidden)


def test_an_install_that_cannot_run_is_not_called_ready(source, tmp_path):
    (tmp_path / "system").mkdir()
    (tmp_path / "system/coverage.py").write_text("# as Ubuntu's, it has no `types`")
    packages = os.pathsep.join([str(tmp_path / "system"), *site.getsitepackages()])
    system = os.environ | {"PYTHONPATH": packages, "PIP_NO_INDEX": "1"}
    command = [sys.executable, source / "tools/install.py", "meshes"]
    done = subprocess.run(command, env=system, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "is ready" not in done.stdout
    assert "the pipeline does not run" in done.stderr


def test_nodes_that_colcon_built_start_in_the_venv(source, tmp_path):
    pytest.importorskip("colcon_ros")
    # This environment's packages stand in for the system's, and pip may download nothing.
    system = os.environ | {
        "PYTHONPATH": os.pathsep.join(site.getsitepackages()),
        "PIP_NO_INDEX": "1",
    }
    said = subprocess.check_output(
        [sys.executable, source / "tools/install.py", "meshes"], env=system, text=True
    )
    assert "Keeping numpy" in said and "Keeping cv2" in said
    (packages,) = source.glob(".venv/lib/*/site-packages")
    assert not list(packages.glob("[nN]um[pP]y*")) + list(packages.glob("cv2"))

    subprocess.run(
        [sys.executable, "-m", "colcon", "build"], cwd=tmp_path, check=True, capture_output=True
    )
    (packages / "proof.pth").write_text("import sys; print('in the venv')\n")
    prefix = tmp_path / "install/occ_perception"
    system["PYTHONPATH"] += f"{os.pathsep}{next(prefix.glob('lib/*/site-packages'))}"
    command = [prefix / "lib/occ_perception/box_node", "--ros-args", "--params-file", "nowhere"]
    node = subprocess.run(command, env=system, capture_output=True, text=True, check=False)
    assert "in the venv" in node.stdout and "ROS refuses the arguments" in node.stderr
