"""Write config/perception.yaml and the table in docs/settings.md from the `Settings` class."""

import json
import re
from dataclasses import fields
from pathlib import Path

from occ_perception.config import Settings
from occ_perception.ros.graph import parameters

ROOT = Path(__file__).parents[1]


def generated() -> dict[Path, str]:
    """Each file and its text."""
    defaults = parameters(Settings())
    lines = [
        '# Every setting at its default. ROS has no empty list, so [""] stands for one.',
        "/**:",
        "  ros__parameters:",
    ]
    rows = ["| Setting | Default | Meaning |", "|---|---|---|"]
    for spec in fields(Settings):
        text, choices, limits = (
            spec.metadata.get(key) for key in ("description", "choices", "limits")
        )
        text = f"{text} One of: {', '.join(choices)}." if choices else text
        text = f"{text} From {limits[0]:g} to {limits[1]:g}." if limits else text
        text = f"{text} Tunable." if spec.metadata.get("tunable") else text
        lines += [f"    # {text}", f"    {spec.name}: {json.dumps(defaults[spec.name])}"]
        rows += [f"| `{spec.name}` | `{json.dumps(spec.default)}` | {text} |"]
    page = ROOT / "docs/settings.md"
    table = re.sub(
        r"\| Setting \|.*\n(\|.*\n)*", lambda _: "\n".join(rows) + "\n", page.read_text()
    )
    return {ROOT / "config/perception.yaml": "\n".join(lines) + "\n", page: table}


if __name__ == "__main__":
    for path, content in generated().items():
        path.write_text(content)
