"""A procedural street, seen by ray-cast cameras and LiDAR, with exact truth."""

from occ_perception.simulation.drive import simulate, write_drive
from occ_perception.simulation.rig import Rig
from occ_perception.simulation.world.layout import street
from occ_perception.simulation.world.scene import Actor, Scene

__all__ = ["Actor", "Rig", "Scene", "simulate", "street", "write_drive"]
