"""What can be wrong with a rig, in words that name the cause and the fix.

Nodes, `run` and `doctor` share them.
"""
