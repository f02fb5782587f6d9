"""Each term of the cost, against values worked out on paper."""

import math

import numpy as np
import pytest

from occ_perception import Settings
from occ_perception.amodal import terms
from occ_perception.amodal.priors import Priors, likeliest
from occ_perception.amodal.weights import weights_for
from occ_perception.data.classes import Catalogue
from occ_perception.geometry.shapes import SHAPES
from occ_perception.geometry.solids import SOLID_SHAPE, aim, place_solid
from occ_perception.scene.range_sources import DEPTH_NETWORK, LIDAR

BOX = np.array([10.0, 0, 1, 4, 2, 2, 0])
"""It spans x from 8 to 12, y from -1 to 1, and z from 0 to 2."""
WEIGHTS = weights_for(LIDAR, True, False, 1.0)._replace(
    noise=0.1,
    noise_per_metre=0.0,
    inside=0.2,
    ground=0.03,
    through_lower=1.0,
    through_upper=0.25,
    overhang=0.1,
    heading=4.0,
    heading_spread=0.25,
    along_rig=0.25,
    across_rig=0.5,
    row_length=10.0,
    overlap=8.0,
)
BLOCK = Priors(Catalogue(Settings()))["anything"]


def student(sigmas):
    return 2.5 * math.log(1 + sigmas**2 / 4)


def solid():
    placed = np.zeros(SOLID_SHAPE, np.float32)
    place_solid(np.array(SHAPES["box"].planes.T, np.float32, order="C"), BOX, 0.0, placed)
    return placed


def changed(**columns):
    box = BOX.copy()
    for name, value in columns.items():
        box[["x", "y", "z", "length", "width", "height", "yaw"].index(name)] = value
    return box


@pytest.mark.parametrize(("floor", "sigmas"), [(0.0, 0), (0.05, 1), (-0.1, 2), (-5.0, 100)])
def test_ground(floor, sigmas):
    assert terms.ground_cost(BOX, floor, 0.04, WEIGHTS) == pytest.approx(student(sigmas))


@pytest.mark.parametrize(("count", "worth"), [(0, 0), (20, 25), (60, 37.5)])
def test_more_returns_add_ever_less(count, worth):
    assert terms.saturating(50.0, 20.0, count) == pytest.approx(worth)


@pytest.mark.parametrize(
    ("point", "gain"),
    [
        pytest.param((8, 0, 0.5), 1, id="on the skin"),
        pytest.param((7.9, 0, 0.5), 1 / 1.5**2, id="one deviation outside"),
        pytest.param((10, 0, 0.6), 0.2, id="deep inside"),
        pytest.param((2, 0, 0.5), 0, id="far away"),
    ],
)
def test_points(point, gain):
    points = np.array(point, np.float32).reshape(3, 1)
    assert terms.points_on_skin(solid(), points, 1, 10.0, WEIGHTS) == pytest.approx(gain, abs=1e-3)


@pytest.mark.parametrize(
    ("start", "length", "cost"),
    [
        pytest.param((0, 0, 0.5), 7, 0, id="stopped short, so hidden and not empty"),
        pytest.param((0, 0, 0.5), 8, 0, id="stopped on the skin"),
        pytest.param((0, 0, 0.5), 8.25, 0.5, id="a little way in"),
        pytest.param((0, 0, 0.5), 20, 1, id="through the body"),
        pytest.param((0, 0, 1.8), 20, 0.25, id="through the windows"),
        pytest.param((0, 3, 0.5), 20, 0, id="beside it"),
    ],
)
def test_free_space(start, length, cost):
    placed = solid()
    aim(placed, np.array(start, float), 0.0)
    ray = np.array([[length], [1e-4], [1e-4], [length]], np.float32)
    assert terms.rays_through(placed, ray, 1, WEIGHTS) == pytest.approx(cost, abs=1e-2)


@pytest.mark.parametrize(
    ("detected_right", "open_cost", "cost"),
    [
        pytest.param(600, terms.CLOSED, 0, id="exact"),
        pytest.param(580, terms.CLOSED, student(4), id="runs past a closed edge"),
        pytest.param(580, 0.5, 0.5 + 0.1 * student(4), id="runs on behind something"),
        pytest.param(620, 0.5, student(4), id="falls short, which nothing excuses"),
    ],
)
def test_image_box(detected_right, open_cost, cost):
    # A camera 1 m up with a focal length of 800 sees the near face from 400 to 600 both ways.
    projection = np.array([[500.0, -800, 0, 0], [500, 0, -800, 800], [1, 0, 0, 0]])
    edges = np.full((4, 4), terms.CLOSED)
    edges[terms.PLACE] = 400, 400, detected_right, 600
    edges[terms.ERROR] = 5
    edges[terms.LIMIT] = 999
    edges[terms.OPEN_COST, 2] = open_cost
    found = terms.edge_cost(BOX, BLOCK.outlines[0], projection, edges, WEIGHTS)
    assert found == pytest.approx(cost, abs=0.05)


@pytest.mark.parametrize(
    ("point", "share"), [((10, 0, 2.5), 0.5), ((10, 0, 1.9), 0), ((10, 0, 4), 0), ((10, 2, 2.5), 0)]
)
def test_four_returns_overhead(point, share):
    points = np.array([point] * 4, np.float32).T.copy()
    assert terms.overhead_share(BOX, points) == pytest.approx(share)


@pytest.mark.parametrize(
    ("box", "neighbour", "cost"),
    [
        pytest.param(BOX, None, 4 * 0.25, id="along the rig"),
        pytest.param(changed(yaw=math.pi / 2), None, 4 * 0.5, id="across it"),
        pytest.param(changed(yaw=0.8), None, 4, id="askew"),
        pytest.param(changed(yaw=0.8), changed(y=10, yaw=0.8), 4 * 0.25, id="in an angled row"),
        pytest.param(BOX, changed(y=1.5), 8 * 0.5 + 4 * 0.5 * 2.25 / 102.25, id="overlapping"),
    ],
)
def test_placement(box, neighbour, cost):
    rows = (
        [] if neighbour is None else [[*neighbour, np.cos(neighbour[6]), np.sin(neighbour[6]), 0]]
    )
    neighbours = np.array(rows, float).reshape(-1, terms.NEIGHBOUR_COLUMNS)
    assert terms.placement_cost(box, neighbours, WEIGHTS) == pytest.approx(cost)


def test_size_costs_least_at_the_classes_own_and_alike_on_both_sides_of_it():
    prior = Priors(Catalogue(Settings()))["cyclist"]
    length, width, height = np.exp(prior.means[0])
    short, usual, long = (
        likeliest(prior, changed(length=length * factor, width=width, height=height))[1]
        for factor in (1 / 1.1, 1, 1.1)
    )
    assert short == pytest.approx(long) and long > usual + 0.3


def test_weights_follow_the_source_the_body_and_the_trust():
    usual = weights_for(LIDAR, True, False, 1.0)
    assert weights_for(DEPTH_NETWORK, True, False, 1.0).noise_per_metre > 10 * usual.noise_per_metre
    assert weights_for(LIDAR, False, False, 1.0).through_lower < usual.through_lower / 4
    assert weights_for(LIDAR, True, True, 1.0).edge < usual.edge / 2
    assert weights_for(LIDAR, True, False, 3.0).size == pytest.approx(3 * usual.size)
