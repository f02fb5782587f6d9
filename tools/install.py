"""Put the Python dependencies in .venv, on top of the system's packages, and prove that they work.

`colcon build` then uses that venv. No installed PyTorch, TensorRT, OpenCV or NumPy is replaced.
Run this with the Python that ROS uses.
"""

import argparse
import ast
import ctypes
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / "bin/python"
KEPT = {
    "numpy": "numpy",
    "cv2": "opencv-python-headless",
    "torch": "torch",
    "torchvision": "torchvision",
    "tensorrt": "tensorrt-rtx-cu13",
}
"""Each module that is kept if it is there, and the package that would otherwise be installed for
it."""
OLDEST = {
    "cv2": ((4, 5), "update OpenCV"),
    "torch": (
        (2, 6),
        "update it, or install the 'tensorrt' extra alone and export the models on another machine",
    ),
    "tensorrt": ((10, 3), "on a Jetson, install JetPack 6.1 or later"),
}
"""The oldest release of a kept module that works, and what to do about an older one."""
PROBE = """
import importlib, importlib.metadata, sys
module = importlib.import_module(sys.argv[1])
try:
    print(importlib.metadata.version(sys.argv[1]))
except importlib.metadata.PackageNotFoundError:
    print(module.__version__)
"""


def declared(name: str) -> Any:
    """One of setup.py's literals."""
    statements = (
        node
        for node in ast.parse((ROOT / "setup.py").read_text()).body
        if isinstance(node, ast.Assign)
    )
    return next(
        ast.literal_eval(node.value) for node in statements if ast.unparse(node.targets[0]) == name
    )


def unbundled(extras: Sequence[str]) -> list[str]:
    """The extras, with each bundle replaced by its parts."""
    return [part for extra in extras for part in declared("BUNDLES").get(extra, [extra])]


def requirements(extras: Sequence[str]) -> list[str]:
    """What the package needs with these extras."""
    return declared("REQUIRED") + [
        requirement for part in unbundled(extras) for requirement in declared("EXTRAS")[part]
    ]


def package_of(requirement: str) -> str:
    """The name, without a version or a marker."""
    return re.split(r"[^\w-]", requirement)[0]


def release(version: str) -> tuple[int, ...]:
    """The major and the minor number."""
    return tuple(int(number) for number in re.findall(r"\d+", version)[:2])


def faults(wanted: Sequence[str], installed: Mapping[str, str]) -> list[str]:
    """Why the modules that are kept cannot serve these requirements. pip is never asked about
    them."""
    needed = {module for module, package in KEPT.items() if package in map(package_of, wanted)}
    found = []
    for module, (oldest, fix) in OLDEST.items():
        if module in needed and module in installed and release(installed[module]) < oldest:
            found.append(
                f"{module} {installed[module]} is older than {oldest[0]}.{oldest[1]}; {fix}"
            )
    is_own_build = "+" in installed.get("torch", "")
    if "torch" in needed and is_own_build and "torchvision" not in installed:
        found.append(
            f"PyPI has no torchvision for torch {installed['torch']}; "
            "install it from where that torch came"
        )
    return found


def plan(
    wanted: Sequence[str], installed: Mapping[str, str], cuda: int | None
) -> tuple[list[str], list[str]]:
    """What to ask pip for, and its constraints, given the installed modules' versions and the
    driver's CUDA major."""
    # pip cannot see builds that have no metadata, such as JetPack's OpenCV, so those must not be
    # asked for at all.
    present = {KEPT[module] for module in installed}
    asked = [requirement for requirement in wanted if package_of(requirement) not in present]
    if cuda is not None and cuda < 13:
        asked = [requirement.replace("-cu13", "-cu12") for requirement in asked]
    pins = {
        module: f"{module}=={version}"
        for module, version in installed.items()
        if KEPT[module] == module
    }
    if is_old_numpy(installed):
        pins["numpy"] = "numpy==1.26.*"  # the last release that modules built for NumPy 1 can load
        asked.append("numpy")
    if cuda is not None:
        pins["cuda"] = f"cuda-bindings<{cuda + 1}"
    return asked, list(pins.values())


def is_old_numpy(installed: Mapping[str, str]) -> bool:
    """Whether the system's NumPy is too old for the nodes, as Ubuntu 22.04's is."""
    return "numpy" in installed and release(installed["numpy"]) < (1, 26)


def installed_modules() -> dict[str, str]:
    """The versions of the kept modules that import."""
    versions = {}
    for name in KEPT:
        probe = subprocess.run(
            [PYTHON, "-c", PROBE, name], capture_output=True, text=True, check=False
        )
        if probe.returncode == 0:
            versions[name] = probe.stdout.split()[-1]
        elif f"No module named '{name}'" not in probe.stderr:
            cause = (probe.stderr.strip().splitlines() or ["it crashes"])[-1]
            sys.exit(
                f"error: {name} is installed but does not import ({cause}); "
                "repair or remove it, and run this again"
            )
    return versions


def cuda_major() -> int | None:
    """The newest CUDA that the driver supports, if there is a driver."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int(0)
    driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000 or None


def install(asked: Sequence[str], pins: Sequence[str]) -> None:
    """Run pip in the venv."""
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as constraints:
        print(*pins, sep="\n", file=constraints, flush=True)
        if subprocess.call(
            [PYTHON, "-m", "pip", "install", "--quiet", "--constraint", constraints.name, *asked]
        ):
            sys.exit(
                f"error: pip failed while keeping {', '.join(pins) or 'nothing'}; "
                "fix the cause that it printed above"
            )


def prove(extras: Sequence[str]) -> None:
    """A package of the system's can satisfy pip and still not work."""
    print(
        "Running one frame through the pipeline. The first time, that takes a minute or two.",
        flush=True,
    )
    command = [PYTHON, "-m", "occ_perception.installation", *unbundled(extras)]
    if subprocess.call(command, cwd=ROOT):
        sys.exit(
            f"error: the pipeline does not run in {VENV}; "
            "the cause is above. If that is a package of the system's, "
            f"give the venv a newer one: {PYTHON} -m pip install --upgrade PACKAGE"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extras", nargs="+", choices=[*declared("BUNDLES"), *declared("EXTRAS")])
    extras = parser.parse_args().extras
    wanted = requirements(extras)
    if subprocess.call([sys.executable, "-m", "venv", "--system-site-packages", VENV]):
        sys.exit(f"error: cannot create {VENV}; install python3-venv, as rosdep does")
    (VENV / "COLCON_IGNORE").touch()
    installed = installed_modules()
    if found := faults(wanted, installed):
        sys.exit("\n".join(f"error: {fault}" for fault in found))
    for module, version in installed.items():
        print(f"Keeping {module} {version}")
    if is_old_numpy(installed):
        print("That NumPy is too old for the nodes, so the venv gets 1.26 of its own")
    install(*plan(wanted, installed, cuda_major()))
    prove(extras)
    print(f"{VENV} is ready; now run colcon build")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
