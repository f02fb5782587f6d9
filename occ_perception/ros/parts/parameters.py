"""The settings as a node's parameters."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields

from rcl_interfaces.msg import FloatingPointRange, ParameterDescriptor
from rclpy.node import Node

from occ_perception.config import TUNABLE, Settings, is_ros_parameter
from occ_perception.ros.graph import parameters
from occ_perception.support.errors import InputError


def declare_settings(node: Node) -> Settings:
    """Check what a node that declares its overrides was given, and declare every setting with its
    description."""
    given = {
        name: item.value
        for name, item in node.get_parameters_by_prefix("").items()
        if not is_ros_parameter(name)
    }
    settings = Settings().updated(given)
    for name in given:
        node.undeclare_parameter(name)
    values = parameters(settings)
    for spec in fields(settings):
        tunable = spec.name in TUNABLE  # these take any type, because people write 3 for 3.0
        descriptor = ParameterDescriptor(
            description=spec.metadata["description"], read_only=not tunable, dynamic_typing=tunable
        )
        if limits := spec.metadata.get("limits"):
            descriptor.floating_point_range = [
                FloatingPointRange(from_value=limits[0], to_value=limits[1])
            ]
        node.declare_parameter(spec.name, values[spec.name], descriptor, ignore_override=True)
    return settings


@contextmanager
def refusing_bad_arguments() -> Iterator[None]:
    """Wrap rclpy's start, whose error classes differ between releases."""
    try:
        yield
    except Exception as error:
        raise InputError(
            f"ROS refuses the arguments ({str(error).partition(', at ')[0]}); correct them"
        ) from error
