"""Pictures to an MP4 file."""

from pathlib import Path
from typing import Any

import imageio_ffmpeg

from occ_perception.support.arrays import Array

_BLOCK = 16


class Video:
    """The first picture sets its size. With no picture there is no file."""

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()
        self._encoder: Any = None

    def add(self, picture: Array, rate: float) -> None:
        """An RGB picture. Only the first one's frame `rate` counts."""
        if self._encoder is None:
            height, width = picture.shape[:2]
            self._encoder = imageio_ffmpeg.write_frames(
                str(self._path),
                (width, height),
                fps=rate,
                quality=6,
                output_params=["-preset", "veryfast"],
            )
            self._encoder.send(None)
        self._encoder.send(picture)

    def close(self) -> None:
        """Finish the file."""
        if self._encoder is not None:
            self._encoder.close()


def width_for(aspect: float, height: int) -> int:
    """The nearest that the codec takes without resizing."""
    return round(aspect * height / _BLOCK) * _BLOCK
