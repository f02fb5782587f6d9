"""Where range comes from: LiDAR, depth images, or both."""

from dataclasses import replace

from occ_perception.config import Settings
from occ_perception.support.errors import InputError
from occ_perception.support.gpu import has_nvidia_gpu


def resolve_profile(settings: Settings) -> Settings:
    """The settings with `auto` replaced by the profile that suits this rig and machine."""
    if settings.profile == "auto":
        return replace(
            settings,
            profile="camera" if not settings.lidars else "fusion" if has_nvidia_gpu() else "lidar",
        )
    if settings.profile != "camera" and not settings.lidars:
        raise InputError(
            f"the profile '{settings.profile}' needs a LiDAR and there is none; "
            "set 'profile' to camera"
        )
    return settings


def uses_depth_network(settings: Settings) -> bool:
    """Whether resolved settings call for the depth network."""
    return settings.profile != "lidar" and settings.depth_model != "none"
