"""OpenVINO, imported so that it sends no usage statistics."""

import sys

# OpenVINO and NNCF send them when they are imported, unless their telemetry package fails to
# import.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402

__all__ = ["openvino"]
