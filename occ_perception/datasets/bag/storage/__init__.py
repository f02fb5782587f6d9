"""One file of a bag. rosbags reads a whole one by its index; one that is cut short or damaged is
walked from its start."""

from pathlib import Path

from occ_perception.datasets.bag.storage.mcap import McapFile
from occ_perception.datasets.bag.storage.part import BagFile, StoredMessage
from occ_perception.datasets.bag.storage.ros1 import Ros1File
from occ_perception.datasets.bag.storage.sqlite import SqliteFile

__all__ = ["BagFile", "StoredMessage", "open_bag_file"]


def open_bag_file(file: Path) -> BagFile:
    """By the file's suffix."""
    return {".mcap": McapFile, ".db3": SqliteFile}.get(file.suffix, Ros1File)(file)
