"""For colcon and for pip."""

import os
import sys
from glob import glob
from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

NAME = "occ_perception"
NODES = ("detection_node", "depth_node", "box_node", "scoring_node", "viz_node", "record_node")
MANIFEST = ElementTree.parse(Path(__file__).with_name("package.xml"))

# tools/install.py reads these three, so they stay literals.
REQUIRED = [
    "backports.zstd>=1.0; python_version < '3.14'",
    "coverage>=7.6.1",  # Numba imports any coverage that it finds, and fails on Ubuntu's
    "filelock>=3.10",
    "huggingface_hub>=0.26",
    "lz4>=3.1",
    "numba>=0.60",
    "numpy>=1.26",
    "opencv-python-headless>=4.8",
    "platformdirs>=2.5",
    "PyYAML>=5.4",
    "rosbags>=0.11",
    "scipy>=1.11",
    "tqdm>=4.60",
]
EXTRAS = {
    "export": ["torch>=2.6", "transformers>=4.56", "timm>=1.0", "onnx>=1.16", "pillow>=10.0.1"],
    "openvino": ["openvino>=2024.6", "nncf>=2.14"],
    "tensorrt": ["cuda-bindings>=12.8", "tensorrt-rtx-cu13>=1.7; platform_machine == 'x86_64'"],
    "meshes": ["trimesh>=4.6"],
    "evaluation": [
        "jinja2>=3",
        "matplotlib>=3.5",
    ],
    "annotation": ["kiss-icp>=1.2", "imageio-ffmpeg>=0.5", "trimesh>=4.6", "pillow>=10.0.1"],
    "ray": ["ray>=2.30"],
    "demo": ["imageio-ffmpeg>=0.5"],
    "test": [
        "pytest>=7,<9",
        "pytest-xdist",
        "hypothesis",
        "scikit-learn",
        "shapely>=2",
        "ruff",
        "mypy",
        "types-PyYAML",
        "types-tqdm",
        "build",
        "colcon-ros",
        "uv",
        "setuptools>=70.1,<80",
    ],
}
BUNDLES = {"cpu": ["export", "openvino"], "gpu": ["export", "tensorrt"]}

# Scripts start with the Python that built them. Under colcon that is the system's, which
# lacks the venv's packages.
PYTHON = Path(__file__).resolve().with_name(".venv") / "bin/python"
if "COLCON" in os.environ and PYTHON.exists():
    sys.executable = str(PYTHON)

setup(
    name=NAME,
    version=MANIFEST.findtext("version"),
    description=MANIFEST.findtext("description"),
    license=MANIFEST.findtext("license"),
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={
        NAME: [
            "py.typed",
            "ros/*.xml",
            "fitted.json",
            "evaluation/report/*.html",
            "evaluation/report/*.css",
            "models/export/street_images/*.jpg",
        ]
    },
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", glob("launch/*.launch.py")),
        (f"share/{NAME}/config", glob("config/*")),
    ],
    install_requires=REQUIRED,
    extras_require={
        **EXTRAS,
        **{
            name: [requirement for extra in parts for requirement in EXTRAS[extra]]
            for name, parts in BUNDLES.items()
        },
        "all": [requirement for extra in EXTRAS.values() for requirement in extra],
    },
    entry_points={
        "console_scripts": [
            f"occ-perception = {NAME}.cli:main",
            *(f"{node} = {NAME}.ros.start:{node}" for node in NODES),
        ]
    },
    zip_safe=False,
)
