"""Open whatever a user calls their ground truth."""

from pathlib import Path

from occ_perception.datasets.bag.labels import read_bag_labels
from occ_perception.datasets.bag.reader import bag_files
from occ_perception.datasets.exported_labels import with_source
from occ_perception.datasets.kitti.folder import KittiFolder
from occ_perception.datasets.kitti.labels import labels_alone, read_kitti_labels
from occ_perception.datasets.labels import Labels
from occ_perception.datasets.nuscenes.folder import read_samples
from occ_perception.datasets.nuscenes.labels import read_nuscenes_labels
from occ_perception.datasets.nuscenes.tables import Tables
from occ_perception.datasets.recording import existing
from occ_perception.datasets.text import uncollected
from occ_perception.messages.labels import TRUTH_3D
from occ_perception.support.errors import InputError


@uncollected()
def find_labels(path: str | Path, topic: str | None = None) -> Labels | None:
    """The labels of a KITTI or nuScenes folder, or of a bag's `topic`, if it has any."""
    path = existing(path)
    if path.name in ("label_2", "label_02", "tracklet_labels.xml"):
        path = path.absolute().parent
    if topic is not None and not bag_files(path):
        raise InputError(f"{path} is no bag, so it has no topic '{topic}'; leave out --truth-topic")
    if (tables := Tables.find(path)) is not None:
        return with_source(read_nuscenes_labels(tables, read_samples(tables)), tables.folder.parent)
    if (dataset := KittiFolder.find(path) or labels_alone(path)) is not None:
        return with_source(read_kitti_labels(dataset), path, path.absolute().parent)
    return read_bag_labels(path, topic) if bag_files(path) else None


def open_labels(path: str | Path, topic: str | None = None) -> Labels:
    """The same, refusing data that has none."""
    labels = find_labels(path, topic)
    if labels is None:
        raise InputError(
            f"{path} has no labels; "
            "give a KITTI folder with label_2, label_02 or tracklet_labels.xml, nuScenes with "
            f"annotations, or a bag with /{TRUTH_3D} or a --truth-topic"
        )
    return labels
