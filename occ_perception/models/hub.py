"""Finds a checkpoint on disk, downloading it only when it is not there."""

import hashlib
import json
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.utils.tqdm import (
    are_progress_bars_disabled,
    disable_progress_bars,
    enable_progress_bars,
)

from occ_perception.models.detection.yolo import describe_yolo
from occ_perception.support.errors import InputError
from occ_perception.support.files import user_path
from occ_perception.support.optional import first_line

_log = logging.getLogger(__name__)
_FILES = [
    "config.json",
    "preprocessor_config.json",
    "model.safetensors",
    "model.safetensors.index.json",
    "model-*.safetensors",
]
TOKENIZER_FILES = (
    "tokenizer*.json",
    "vocab.*",
    "merges.txt",
    "*_tokens*.json",
    "processor_config.json",
)
EXPORT_NOTE = "exported.json"
"""Marks a folder that holds ONNX graphs in place of weights, and names the checkpoint that they
came from."""
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


@dataclass(frozen=True)
class Checkpoint:
    """A `transformers` checkpoint, an exported one or a YOLO file, as far as it can be read without
    running it."""

    name: str
    path: Path
    revision: str
    """The hub's commit, or a hash of a folder's files."""
    config: dict[str, Any]
    preprocessor: dict[str, Any]
    onnx: bool = False

    @classmethod
    def open(cls, name: str) -> "Checkpoint":
        path = user_path(name).resolve()
        if path.suffix.lower() == ".onnx" and not path.is_dir():
            config, preprocessor = describe_yolo(path)
            return cls(name, path, _content_hash([path]), config, preprocessor, onnx=True)
        if exported := (path / EXPORT_NOTE).is_file():
            note = read_json(path / EXPORT_NOTE)
            name = str(note.get("name"))
            revision = str(note.get("revision"))
        else:
            local = path.is_dir()
            path = fetch(name)
            revision = path.name
            if local:
                revision = _content_hash(
                    sorted(file for each in _FILES for file in path.glob(each))
                )
        config = read_json(path / "config.json")
        preprocessor = read_json(path / "preprocessor_config.json")
        return cls(name, path, revision, config, preprocessor, exported)

    @property
    def architecture(self) -> str:
        """The model's class."""
        return (self.config.get("architectures") or ["model of no stated architecture"])[0]

    def require_task(self, role: str, *suffixes: str) -> None:
        """Refuse a checkpoint that was trained for something else."""
        if not self.architecture.endswith(suffixes):
            kinds = " or ".join(f"*{suffix}" for suffix in suffixes)
            raise InputError(
                f"'{self.name}' is a {self.architecture}; set '{role}' to a {kinds} checkpoint"
            )


def check_name(name: str) -> None:
    """Refuse a name that is neither on this disk nor of the form that the hub's have."""
    if not (name and user_path(name).exists()) and not _HUB_NAME.fullmatch(name):
        raise _not_a_folder(name)
    if name.lower().endswith(".onnx") and not user_path(name).exists():
        raise InputError(f"the model '{name}' does not exist; check the path")


def _not_a_folder(name: str) -> InputError:
    return InputError(
        f"the model '{name}' is not a folder; "
        "give a checkpoint folder, or a hub name as owner/model"
    )


def fetch(name_or_dir: str | Path, more_files: Sequence[str] = ()) -> Path:
    """The checkpoint's folder.

    The network is used only for a hub name whose files are not cached.
    """
    name, folder = str(name_or_dir), user_path(name_or_dir)
    if not (name and folder.is_dir()):
        if folder.exists() or not _HUB_NAME.fullmatch(name):
            raise _not_a_folder(name)
        cached = _cached_snapshot(name)
        whole = cached and (not more_files or any(cached.glob(more_files[0])))
        folder = cached if cached and whole else _download(name, more_files)
    if missing := _missing_file(folder):
        raise InputError(
            f"the model '{name}' has no {missing}; "
            "save the model and its image processor with save_pretrained"
        )
    return folder.resolve()


def _cached_snapshot(name: str) -> Path | None:
    config = huggingface_hub.try_to_load_from_cache(name, "config.json")
    if not isinstance(config, str) or _missing_file(Path(config).parent):
        return None
    return Path(config).parent


def _download(name: str, more_files: Sequence[str]) -> Path:
    _log.info("downloading %s", name)
    try:
        with _discreet():
            return Path(
                huggingface_hub.snapshot_download(name, allow_patterns=[*_FILES, *more_files])
            )
    except (
        Exception
    ) as error:  # Which classes a failed request raises depends on the hub client's HTTP library.
        raise InputError(
            f"cannot download the model '{name}' ({first_line(error)}); "
            "check the name and the network, or give a folder"
        ) from error


@contextmanager
def _discreet() -> Iterator[None]:
    """The hub's client prints nothing, and tells the hub nothing about this machine's other
    software."""
    hub_log = logging.getLogger("huggingface_hub")
    level = hub_log.level
    had_bars = not are_progress_bars_disabled()
    opted_out = constants.HF_HUB_DISABLE_TELEMETRY
    hub_log.setLevel(logging.ERROR)
    disable_progress_bars()
    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_TELEMETRY = opted_out
        hub_log.setLevel(level)
        if had_bars:
            enable_progress_bars()


def _missing_file(folder: Path) -> str | None:
    index = folder / "model.safetensors.index.json"
    weights = ["model.safetensors"]
    if index.is_file():
        weights = sorted(set(read_json(index).get("weight_map", {}).values()))
    config_file = folder / "config.json"
    from_timm = config_file.is_file() and b'"pretrained_cfg"' in config_file.read_bytes()
    needed = ["config.json", *weights, *(["preprocessor_config.json"] if not from_timm else [])]
    return next((name for name in needed if not (folder / name).is_file()), None)


def read_json(path: Path) -> dict[str, Any]:
    """One of a checkpoint's JSON files."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"cannot read {path} ({first_line(error)}); restore the file") from error


def _content_hash(files: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return f"sha256:{digest.hexdigest()}"
