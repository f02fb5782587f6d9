"""A bag, sim time, the nodes, RViz and optional recording.

`occ-perception replay` starts them all, because only the bag can say which sensors and frames there
are.
"""

from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node

from launch import Action, LaunchContext, LaunchDescription
from occ_perception.ros.graph import CLOSING_SECONDS, stop_on_bad_input
from occ_perception.support.files import user_path

PACKAGE = "occ_perception"
OPTIONS = {
    "start": "Seconds of the bag to skip. Its static transforms are still loaded.",
    "duration": "Seconds to play. By default, the rest.",
    "rate": "The most times real time to play at; 1 by default. Playback waits for slower nodes.",
    "record": "true, or a new folder: record the inputs and the results.",
    "settings": "A YAML file, such as the settings.yaml in a recorded bag.",
    "profile": "auto, fusion, lidar or camera. It overrides the settings file.",
}
LISTS = {
    "image": "The image topics, separated by commas, if the bag has several.",
    "camera_info": "The camera info topics, likewise.",
    "points": "The PointCloud2 topics, likewise.",
    "depth": "The topics of your own camera's depth, likewise.",
    "calibration": "Files of intrinsics, extrinsics or time offsets, likewise.",
}


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("bag", description="A bag, or a KITTI or nuScenes folder."),
            *(
                DeclareLaunchArgument(name, default_value="", description=text)
                for name, text in (OPTIONS | LISTS).items()
            ),
            DeclareLaunchArgument(
                "rviz", default_value="true", description="Whether to start RViz."
            ),
            OpaqueFunction(function=_replay),
        ]
    )


def _replay(context: LaunchContext) -> list[Action]:
    given = {
        name: LaunchConfiguration(name).perform(context)
        for name in ("bag", "rviz", *OPTIONS, *LISTS)
    }
    pairs = [(name, given[name]) for name in OPTIONS]
    pairs += [(name, entry.strip()) for name in LISTS for entry in given[name].split(",")]
    if IfCondition(given["rviz"]).evaluate(context):
        pairs.append(
            ("rviz", str(Path(get_package_share_directory(PACKAGE), "config", "perception.rviz")))
        )
    words = [f"--{name.replace('_', '-')}={value}" for name, value in pairs if value]
    replay = Node(
        package=PACKAGE,
        executable="occ-perception",
        arguments=["replay", str(user_path(given["bag"]).absolute()), *words],
        output="screen",
        emulate_tty=True,
        sigterm_timeout=str(CLOSING_SECONDS),
        on_exit=stop_on_bad_input,
    )
    return [replay]
