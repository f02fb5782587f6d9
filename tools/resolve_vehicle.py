"""Check that a Jetson can install the vehicle's dependencies from wheels alone.

It needs the package index.
"""

import subprocess
import sys

from install import plan, requirements

# Python, glibc, and what the system brings.
SYSTEMS = {
    "Ubuntu 22.04": ("3.10", "2_35", {"numpy": "1.21.5", "cv2": "4.8.0", "tensorrt": "10.3.0"}, 12),
    "Ubuntu 24.04": (
        "3.12",
        "2_39",
        {"numpy": "1.26.4", "cv2": "4.6.0", "tensorrt": "10.13.3"},
        13,
    ),
    "Ubuntu 24.04, bare": ("3.12", "2_39", {}, None),
}
HEAVY = ("torch", "transformers", "tensorrt", "openvino")

if __name__ == "__main__":
    for system, (python, glibc, installed, cuda) in SYSTEMS.items():
        asked, pins = plan(requirements(["tensorrt"]), installed, cuda)
        target = [
            "--python-version",
            python,
            "--python-platform",
            f"aarch64-manylinux_{glibc}",
            "--only-binary",
            ":all:",
        ]
        command = [
            sys.executable,
            "-m",
            "uv",
            "pip",
            "compile",
            "-",
            "--no-header",
            "--no-annotate",
            *target,
        ]
        resolved = subprocess.run(
            command, input="\n".join(asked + pins), capture_output=True, text=True, check=False
        )
        packages = resolved.stdout.split()
        if resolved.returncode or any(package.startswith(HEAVY) for package in packages):
            sys.exit(
                f"error: the vehicle's set does not suit {system} on "
                f"aarch64:\n{resolved.stderr}{resolved.stdout}"
            )
        print(f"{system} on aarch64, Python {python}: {len(packages)} packages")
