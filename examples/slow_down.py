"""Publishes a speed limit in m/s: walking pace while an occluded pedestrian is within 20 m."""

import math

import rclpy
from std_msgs.msg import Float32
from vision_msgs.msg import Detection3DArray

from occ_perception import read_objects


def on_objects(message: Detection3DArray) -> None:
    people = [
        item
        for item in read_objects(message)
        if item.label == "pedestrian" and math.hypot(*item.box[:2]) < 20
    ]
    limit.publish(
        Float32(data=1.0 if any((person.occlusion or 0) >= 0.5 for person in people) else 5.0)
    )


rclpy.init()
node = rclpy.create_node("slow_down")
limit = node.create_publisher(Float32, "max_speed", 1)
node.create_subscription(Detection3DArray, "scored_3d", on_objects, 1)
rclpy.spin(node)
