"""The nodes as programs.

Importing one takes a second or more, and Ctrl-C during that must be clean too.
"""

import os
import signal
import sys
from functools import partial
from importlib import import_module


def start(node: str) -> None:
    """Until the node sets its own handlers, there is nothing to put away."""
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: os._exit(0))
    import_module(f"{__package__}.nodes.{node}").main()


detection_node, depth_node, box_node, scoring_node, viz_node, record_node = (
    partial(start, f"{name}_node")
    for name in ("detection", "depth", "box", "scoring", "viz", "record")
)

if __name__ == "__main__":
    start(sys.argv.pop(1))
