"""Build vision_msgs and tf2_msgs, which have no wheels, into the running environment.

Only the messages that the nodes use are built, from the definitions that the bag codec holds.
"""

import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from occ_perception.messages.types import VISION_MSGS

PACKAGES = {
    "vision_msgs": VISION_MSGS,
    "tf2_msgs": {"TFMessage": "geometry_msgs/TransformStamped[] transforms"},
}
MANIFEST = """<package format="3">
  <name>{name}</name><version>0.0.0</version>
  <description>The messages that occ_perception uses</description>
  <maintainer email="maintainers@occ-perception.invalid">occ_perception developers</maintainer>
  <license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
"""
CMAKE = """cmake_minimum_required(VERSION 3.20)
project({name})
foreach(dependency ament_cmake rosidl_default_generators std_msgs geometry_msgs)
  find_package(${{dependency}} REQUIRED)
endforeach()
rosidl_generate_interfaces({name} {files} DEPENDENCIES std_msgs geometry_msgs)
ament_package()
"""


def repair_include_paths() -> None:
    """The wheels' CMake files name the Python and NumPy headers of the machine that built them."""

    for path in Path(sys.prefix, "share").glob("*/cmake/*rosidl_generator_pyExport.cmake"):
        text = re.sub(
            r'/opt/python/[^;"]+',
            lambda found: (
                np.get_include() if "numpy" in found[0] else sysconfig.get_path("include")
            ),
            path.read_text(),
        )
        path.write_text(text)


def build(name: str, messages: dict[str, str], source: Path) -> None:
    """Generate, compile and install one package."""
    (source / "msg").mkdir()
    for message, layout in messages.items():
        (source / "msg" / f"{message}.msg").write_text(layout.replace("; ", "\n") + "\n")
    (source / "package.xml").write_text(MANIFEST.format(name=name))
    (source / "CMakeLists.txt").write_text(
        CMAKE.format(name=name, files=" ".join(f"msg/{m}.msg" for m in messages))
    )
    options = {
        "CMAKE_INSTALL_PREFIX": sys.prefix,
        "Python3_EXECUTABLE": sys.executable,
        "BUILD_TESTING": "OFF",
    }
    environment = os.environ | {"AMENT_PREFIX_PATH": sys.prefix, "CMAKE_PREFIX_PATH": sys.prefix}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    for arguments in (
        ["-S", ".", "-B", "build", *(f"-D{key}={value}" for key, value in options.items())],
        ["--build", "build", "--target", "install", "--parallel", str(os.cpu_count())],
    ):
        done = subprocess.run(
            ["cmake", *arguments],
            cwd=source,
            env=environment,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            sys.exit(
                f"{done.stdout}{done.stderr}building {name} failed; "
                "it needs g++, make and Python's headers"
            )


if __name__ == "__main__":
    repair_include_paths()
    for package, definitions in PACKAGES.items():
        if find_spec(package) is None:
            print(f"building {package}", flush=True)
            with tempfile.TemporaryDirectory() as folder:
                build(package, definitions, Path(folder))
