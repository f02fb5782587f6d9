"""The detector and the depth network, and the runtimes that execute them."""
