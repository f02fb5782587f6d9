"""The objects of many frames as parallel arrays: labels and results alike."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from occ_perception.data.objects import Object
from occ_perception.geometry.boxes import transform_box
from occ_perception.support.arrays import Array

DONT_CARE = "dontcare"
"""The class of an image region whose objects were left unlabelled."""
_TEXT, _NUMBER = {"empty": ""}, {"empty": np.nan}


@dataclass(frozen=True, eq=False)
class Table:
    """A row for each object and frame.

    NaN or "" means not known. Columns that `Object` has mean the same here.
    """

    frame: Array = field(metadata={"empty": 0})
    """The place in a list of frames."""
    label: Array = field(metadata=_TEXT)
    kind: Array = field(metadata=_TEXT)
    """The dataset's own class where that is finer, such as `van`."""
    track: Array = field(metadata=_TEXT)
    score: Array = field(metadata={"empty": 1.0})
    box: Array = field(metadata={"empty": [np.nan] * 7})
    velocity: Array = field(metadata={"empty": [np.nan] * 3})
    moving: Array = field(metadata=_NUMBER)
    attribute: Array = field(metadata=_TEXT)
    """nuScenes', such as `vehicle.parked`."""
    time_since_seen: Array = field(metadata=_NUMBER)
    range_source: Array = field(metadata=_TEXT)
    camera: Array = field(metadata=_TEXT)
    box2d: Array = field(metadata={"empty": [np.nan] * 4})
    amodal_box2d: Array = field(metadata={"empty": [np.nan] * 4})
    occlusion: Array = field(metadata=_NUMBER)
    visible_fraction: Array = field(metadata=_NUMBER)
    truncation: Array = field(metadata=_NUMBER)
    pixel_ratio: Array = field(metadata=_NUMBER)
    two_cue: Array = field(metadata=_NUMBER)
    occlusion_level: Array = field(metadata=_NUMBER)
    """KITTI's: 0 visible, 1 partly occluded, 2 largely occluded, 3 unknown."""
    visibility: Array = field(metadata=_NUMBER)
    """nuScenes': 1 to 4, for up to 40, 60, 80 and 100% visible."""
    lidar_points: Array = field(metadata=_NUMBER)
    radar_points: Array = field(metadata=_NUMBER)

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, rows: Array | slice) -> "Table":
        return Table(**{name: column[rows] for name, column in vars(self).items()})

    @classmethod
    def of(cls, length: int, **columns: Any) -> "Table":
        """A table with these columns; one value stands for a whole column. The others are empty."""
        made = {}
        for spec in fields(cls):
            empty = spec.metadata["empty"]
            column = np.asarray(
                columns.pop(spec.name, empty), float if isinstance(empty, list) else type(empty)
            )
            shape = (length, *np.shape(empty))
            if length:
                made[spec.name] = np.array(np.broadcast_to(column, shape))
            else:
                made[spec.name] = np.zeros(shape, column.dtype)
        return cls(**made, **columns)

    @classmethod
    def from_rows(cls, rows: Sequence[Mapping[str, Any]]) -> "Table":
        """From a mapping for each row.

        Keys that are no columns are passed over, and None means not known.
        """
        present = set().union(*rows)
        columns = {}
        for name, empty in (
            (spec.name, spec.metadata["empty"]) for spec in fields(cls) if spec.name in present
        ):
            columns[name] = [empty if (value := row.get(name)) is None else value for row in rows]
        return cls.of(len(rows), **columns)

    @classmethod
    def from_objects(cls, frames: Iterable[Iterable[Object]]) -> "Table":
        """From each frame's objects."""
        return cls.from_rows(
            [vars(item) | {"frame": i} for i, objects in enumerate(frames) for item in objects]
        )

    @classmethod
    def join(cls, tables: Sequence["Table"]) -> "Table":
        """One after another."""
        tables = tables or [cls.of(0)]
        columns = {name: [getattr(table, name) for table in tables] for name in vars(tables[0])}
        return cls(**{name: np.concatenate(parts) for name, parts in columns.items()})

    @property
    def cameras(self) -> tuple[str, ...]:
        """Those that any row names."""
        return tuple(np.unique(self.camera[known(self.camera)]).tolist())

    def moved(self, target_from_source: Array) -> "Table":
        """In another z-up frame, by one transform or by one for each frame."""
        if target_from_source.ndim == 3:
            moves = target_from_source[self.frame]
        else:
            moves = target_from_source
        velocity = (moves[..., :3, :3] @ self.velocity[..., None])[..., 0]
        return replace(self, box=transform_box(moves, self.box), velocity=velocity)

    def rows(self) -> list[dict[str, Any]]:
        """What is known of each object, by column."""
        rows: list[dict[str, Any]] = [{} for _ in range(len(self))]
        for name, column in vars(self).items():
            for i in np.flatnonzero(known(column)):
                rows[i][name] = column[i] if column.ndim > 1 else column[i].item()
        return rows

    def objects(self) -> list[Object]:
        """The rows as objects."""
        names = {spec.name for spec in fields(Object)}
        values = ({key: row[key] for key in row.keys() & names} for row in self.rows())
        return [Object(**{"track": "", **each}) for each in values]

    def by_frame(self, frames: int) -> list[Array]:
        """The rows of each of so many frames."""
        ends = np.bincount(self.frame, minlength=frames).cumsum()
        return np.split(np.argsort(self.frame, kind="stable"), ends)[:-1]


def known(column: Array) -> Array:
    """Which rows of a column have a value."""
    if column.dtype.kind == "U":
        return column != ""
    return ~np.isnan(column if column.ndim == 1 else column[:, 0])
