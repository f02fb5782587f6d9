#!/bin/bash
# Create .venv with every extra: on the sourced ROS if there is one, and otherwise on ROS wheels.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
install() { .venv/bin/python -m pip install --quiet --disable-pip-version-check "$@"; }

echo "Installing into .venv. PyTorch is several gigabytes, so this takes a few minutes."
if "$python" -c 'import rclpy' 2>/dev/null; then
  "$python" -m venv --system-site-packages .venv
  install --editable '.[all]'
else
  "$python" -m venv .venv
  install --editable '.[all]' --requirement tools/ros-wheels.txt
  command -v cmake >/dev/null || install 'cmake<4'
  .venv/bin/python tools/build_messages.py
  # So that .venv/bin/python finds ROS's middleware without being activated.
  site=$(.venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
  echo 'import os, sys; os.environ.setdefault("AMENT_PREFIX_PATH", sys.prefix)' >"$site/ros_prefix.pth"
fi
touch .venv/COLCON_IGNORE
