"""Open whatever a user calls their data."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from occ_perception.config import Settings
from occ_perception.data.frames import Frame
from occ_perception.datasets.bag.frames import Bag
from occ_perception.datasets.bag.picks import bag_frames_at
from occ_perception.datasets.bag.reader import bag_files
from occ_perception.datasets.bag.topics import Topics, check_sensor_count
from occ_perception.datasets.keys import FrameKey, find_frames
from occ_perception.datasets.kitti.folder import KittiFolder
from occ_perception.datasets.nuscenes.folder import NuScenesFolder
from occ_perception.datasets.nuscenes.tables import Tables
from occ_perception.support.errors import InputError
from occ_perception.support.files import user_path

Recording = Bag | KittiFolder | NuScenesFolder
"""Has `cameras`, `lidars`, a length and `messages()`, and yields frames."""


def open_recording(
    path: str | Path, settings: Settings | None = None, topics: Topics | None = None
) -> Recording:
    """A bag, a KITTI object, tracking or raw folder, or a nuScenes folder."""
    path = existing(path)
    if (dataset := find_dataset(path, settings)) is not None:
        if topics is not None and topics != Topics():
            raise InputError(
                f"{path} is a dataset folder, which has no topics; "
                "leave out --image, --camera-info and --points"
            )
        _check_sensors(dataset, settings or Settings())
        return dataset
    if bag_files(path):
        return Bag(path, settings or Settings(), topics)
    raise InputError(
        f"{path} is neither a bag (.mcap, .db3, .bag) nor a KITTI folder (image_2 or image_02) "
        "nor a nuScenes folder (v1.0-*/sample.json); check the path"
    )


def _check_sensors(dataset: KittiFolder | NuScenesFolder, settings: Settings) -> None:
    is_chosen_by_name = isinstance(dataset, NuScenesFolder) and settings.cameras != Settings.cameras
    if is_chosen_by_name and (unknown := set(settings.cameras) - set(dataset.cameras)):
        raise InputError(
            f"the dataset has no camera '{min(unknown)}'; "
            f"name its channels, such as {dataset.cameras[0]}"
        )
    check_sensor_count("cameras", settings.cameras, dataset.cameras)
    if settings.profile != "camera":
        check_sensor_count("lidars", settings.lidars, dataset.lidars)


def existing(path: str | Path) -> Path:
    """The path, refusing one that leads nowhere."""
    if not (path := user_path(path)).exists():
        raise InputError(f"{path} does not exist; check the path")
    return path


def find_dataset(
    path: Path, settings: Settings | None = None
) -> KittiFolder | NuScenesFolder | None:
    """The dataset in a folder, if there is one."""
    if (tables := Tables.find(path)) is not None:
        return NuScenesFolder.of(tables, (settings or Settings()).cameras)
    return KittiFolder.find(path)


def frames_at(recording: Recording, keys: Sequence[FrameKey]) -> Iterator[tuple[int, Frame]]:
    """The frames that have these keys, each with its key's place. No others are decoded."""
    if not isinstance(recording, Bag):
        places = find_frames(keys, [record.key for record in recording.records])
        return (
            (i, recording.records[place].load()) for i, place in enumerate(places) if place >= 0
        )
    return bag_frames_at(recording, keys)
