"""Start the nodes, where `ros2 launch` is not installed."""

import argparse

from occ_perception.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's options."""
    for name in ("--image", "--camera-info", "--points", "--depth"):
        parser.add_argument(
            name,
            nargs="+",
            action="extend",
            default=[],
            metavar="TOPIC",
            help="the topic to subscribe to, for each sensor",
        )
    parser.add_argument("--namespace", default="", help="of the nodes and their relative topics")
    options.add_settings(parser)
    options.add_graph(parser)


def main(args: argparse.Namespace) -> None:
    """Run the graph until Ctrl-C."""
    from occ_perception.ros.graph import recording_path, ros_arguments
    from occ_perception.ros.processes import NodeProcesses

    settings = options.read_settings(args)
    if settings.profile == "auto":  # in the lidar profile, the model still serves the depth topic
        settings = options.with_named_depth(args, settings)
    topics = (",".join(named) for named in (args.image, args.camera_info, args.points, args.depth))
    ros_args = ros_arguments(settings, args.namespace, *topics) + args.ros_args
    with NodeProcesses(settings, ros_args, record=recording_path(args.record)) as processes:
        processes.supervise()
