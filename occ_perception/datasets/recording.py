"""Open whatever a user calls their data."""

from pathlib import Path

from occ_perception.config import Settings
from occ_perception.datasets.bag import Bag
from occ_perception.datasets.bag_reader import bag_files
from occ_perception.datasets.bag_topics import Topics
from occ_perception.datasets.kitti import KittiFolder
from occ_perception.errors import InputError

Recording = Bag | KittiFolder
"""Has `cameras`, `lidars`, a length and `messages()`, and yields frames."""


def open_recording(path: str | Path, settings: Settings | None = None, topics: Topics | None = None) -> Recording:
    """A bag, or a KITTI object, tracking or raw folder."""
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist; check the path")
    if (dataset := KittiFolder.find(path)) is not None:
        if topics is not None and topics != Topics():
            raise InputError(f"{path} is a KITTI folder, which has no topics; leave out --image, --camera-info and --points")
        return dataset
    if bag_files(path):
        return Bag(path, settings or Settings(), topics)
    raise InputError(f"{path} is neither a bag (.mcap, .db3, .bag) nor a KITTI folder (image_2 or image_02); check the path")
