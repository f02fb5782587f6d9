"""The columns of the two kinds of box."""

X, Y, Z, LENGTH, WIDTH, HEIGHT, YAW = range(7)
"""A 3D box: its centre and size in metres, and its turn about z in radians."""
BOX_COLUMNS = 7
CENTRE = slice(X, Z + 1)
XY = slice(X, Y + 1)
SIZE = slice(LENGTH, HEIGHT + 1)
FOOTPRINT = slice(LENGTH, WIDTH + 1)

LEFT, TOP, RIGHT, BOTTOM = range(4)
"""An image box, in pixels."""
TOP_LEFT = slice(LEFT, TOP + 1)
BOTTOM_RIGHT = slice(RIGHT, BOTTOM + 1)
BORDER = 3.0
"""An image box within so many pixels of the image's edge is cut off by it."""
