"""Why a subscription delivers nothing, or too little."""

from collections.abc import Iterator

from rclpy.node import Node

from occ_perception.checks.contents import unreadable_camera, unreadable_lidar
from occ_perception.messages.outputs import is_own_output
from occ_perception.messages.types import CAMERA_INFO, CLOUD, COMPRESSED_IMAGE, IMAGE
from occ_perception.ros.parts.topics import Subscription

_SILENT_SECONDS, _SILENT_PERIODS = 2.5, 3
_LOST_SHARE = 0.1
_LARGE = (
    "set up DDS for large messages, in the driver too (docs/install.md), or use a compressed topic"
)


def input_faults(node: Node, source: Subscription, needed: bool) -> Iterator[str]:
    """Call it once a second. Of a topic that is not `needed`, only losses are told."""
    received, lost = source.take_counts()
    if lost > max(_LOST_SHARE * (received + lost), 1):
        yield (
            f"{lost} of the last {received + lost} messages on {source.name} were lost in "
            f"transport; {_LARGE}"
        )
    if not needed or not source.wanted() or (source.kind == CAMERA_INFO and source.total):
        return
    if not source.published:
        yield _unpublished(node, source)
    elif source.quiet_seconds > max(
        _SILENT_SECONDS, _SILENT_PERIODS * min(source.period, _SILENT_SECONDS)
    ):
        silence = (
            f"{source.name} has a publisher, but nothing has come for {source.quiet_seconds:.0f} s"
        )
        if source.kind in (IMAGE, CLOUD):
            yield (
                f"{silence}: it has stopped, or its messages are lost in transport; "
                f"check the sensor, or {_LARGE}"
            )
        else:
            yield f"{silence}; see what its publisher reports"


def _unpublished(node: Node, source: Subscription) -> str:
    kinds = {IMAGE, COMPRESSED_IMAGE} if source.kind == IMAGE else {source.kind}
    unreadable = {IMAGE: unreadable_camera, CLOUD: unreadable_lidar}.get(
        source.kind, lambda *_: None
    )
    offered = [
        (topic, p.topic_type)
        for topic, _ in node.get_topic_names_and_types()
        for p in node.get_publishers_info_by_topic(topic)
    ]
    suitable = {topic for topic, kind in offered if kind in kinds and not is_own_output(topic)}
    others = sorted(suitable - {source.name})
    if others:
        fix = f"remap it to one of: {', '.join(others)}"
    else:
        fix = "start its publisher, in this ROS_DOMAIN_ID"
    if source.name.endswith(("/scored_2d", "/scored_3d")):
        fix = "start scoring_node, or wait for it"
    for kind in (kind for topic, kind in offered if topic == source.name and kind not in kinds):
        return (
            unreadable(source.name, kind)
            or f"{source.name} is a {kind}, not a {source.kind}; {fix}"
        )
    hint = None if others else next(filter(None, (unreadable(*offer) for offer in offered)), None)
    if hint is None and source.kind == CLOUD:
        fix += ", or with no LiDAR set the profile to camera"
    return f"nothing publishes {source.name}" + (f", and {hint}" if hint else f"; {fix}")
