#!/bin/bash
# Follow the vehicle's recipe in a scratch copy, over the packages of the distribution's own Python.
# Debian 12 and Ubuntu 22.04 bring a coverage, a NumPy and a Pillow that are too old. It needs the package index.
set -euo pipefail
cd "$(dirname "$0")/.."
python=/usr/bin/python3
"$python" -c 'import coverage, cv2, numpy, PIL
print("Installing over", *(f"{m.__name__} {m.__version__}" for m in (coverage, cv2, numpy, PIL)))'
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -r occ_perception tools setup.py package.xml "$copy"
"$python" "$copy/tools/install.py" annotation evaluation
