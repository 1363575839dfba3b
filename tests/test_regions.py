import numpy as np
import pytest

from stlguide import InputError, ball, box, polygon
from stlguide.expr.tape import Tape
from stlguide.expr.tree import signal
from stlguide.stl.predicates import margin_of


def margin(region, x, y, t=0.0):
    return Tape(["x", "y", "t"], [margin_of(region)])(x, y, t)[0]


def signed_distance(vertices, points):
    starts = np.array([complex(*vertex) for vertex in vertices])[:, None]
    ends = np.roll(starts, -1, axis=0)
    share = ((points - starts) / (ends - starts)).real.clip(0, 1)
    distance = abs(starts + share * (ends - starts) - points).min(0)
    inside = abs(np.angle((ends - points) / (starts - points)).sum(0)) > 1
    return np.where(inside, distance, -distance)


def test_a_ball_may_move():
    assert margin(ball("xy", [signal("t"), 0], 2), 4.0, 4.0, t=1.0) == -3


def test_a_box_scores_the_distance_to_its_nearest_side():
    region = box(["x", "y"], [0, 0], [4, 2])
    assert (margin(region, 1.0, 0.25), margin(region, 7.0, 1.0)) == (0.25, -3)


L_SHAPE = [(0, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)]
COMB = [
    (0, 0),
    (5, 0),
    (5, 3),
    (4, 3),
    (4, 1),
    (3, 1),
    (3, 3),
    (2, 3),
    (2, 1),
    (1, 1),
    (1, 3),
    (0, 3),
]
SPIRAL = [
    (0, 0),
    (5, 0),
    (5, 5),
    (0, 5),
    (0, 2),
    (3, 2),
    (3, 3),
    (1, 3),
    (1, 4),
    (4, 4),
    (4, 1),
    (0, 1),
]


def simple_polygons():
    yield from (L_SHAPE, COMB, SPIRAL, SPIRAL[::-1], [(0, 0), (1, 0), (2, 0), (2, 2)])
    rng = np.random.default_rng(0)
    for _ in range(600):  # on a small grid, to make many corners collinear
        vertices = rng.integers(0, 6, (rng.integers(3, 8), 2)).tolist()
        if len({tuple(vertex) for vertex in vertices}) == len(vertices):
            yield vertices
    for _ in range(20):
        angles = np.sort(rng.uniform(0, 2 * np.pi, 30))
        yield (rng.uniform(0.5, 3, 30) * [np.cos(angles), np.sin(angles)]).T + 2


def test_a_polygon_has_the_right_sign_and_never_overstates_the_distance():
    points = np.random.default_rng(1).uniform(-2, 7, 1000).view(complex)
    accepted = 0
    for vertices in simple_polygons():
        try:
            region = polygon("x", "y", vertices)
        except InputError:
            assert vertices not in (L_SHAPE, COMB, SPIRAL)
            continue
        share = margin(region, points.real, points.imag) / signed_distance(vertices, points)
        assert share.min() > 0 and share.max() < 1 + 1e-9, vertices
        accepted += 1
    assert accepted > 150


def test_a_polygon_has_no_seam():
    diagonal = np.linspace(0.3, 0.7, 5)
    assert margin(polygon("x", "y", L_SHAPE), diagonal, diagonal).min() == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: ball("xy", [0], 1), "centre has 1"),
        (lambda: ball("xy", [0, 0], -1), "positive"),
        (lambda: box("xy", [0, 3], [1, 2]), "reversed along y"),
        (lambda: polygon("x", "y", [(0, 0), (1, 1), (1, 0), (0, 1)]), "crosses"),
        (lambda: polygon("x", "y", [(0, 0), (1, 1), (2, 2)]), "three vertices"),
        (lambda: polygon("x", "y", []), "three vertices"),
        (lambda: polygon("x", "y", [(0, 0), (1, signal("t")), (2, 0)]), "must be numbers"),
    ],
)
def test_a_bad_region_is_refused(build, cause):
    with pytest.raises(InputError, match=cause):
        build()
