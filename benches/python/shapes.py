"""Labelled shapes for judging a choice of eps.

A family is a function that draws about `n` points and returns them as a list of clusters.
`suggest_eps` is tuned on TUNING_FAMILIES. HELD_OUT_FAMILIES only measure it.
"""

import zlib
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

type Points = NDArray[np.float64]
type Family = Callable[[Generator, int], list[Points]]

TAU = 2 * np.pi


def draw_dataset(family: Family, seed: int) -> tuple[Points, NDArray[np.int64]]:
    """Shuffled points and their labels. The family's name is part of the random seed.

    Odd seeds add 3 to 15% of uniform noise, labelled -1. One seed in eight adds ten times that.
    """
    rng = np.random.default_rng([zlib.crc32(family.__name__.removeprefix("make_").encode()), seed])
    clusters = family(rng, int(300 * 20 ** rng.random()))
    X = np.vstack(clusters)
    labels = np.repeat(np.arange(len(clusters)), [len(points) for points in clusters])
    if seed % 2 and family is not make_no_clusters:
        low, high = X.min(axis=0), X.max(axis=0)
        margin = (high - low) / 10
        count = int(len(X) * rng.uniform(0.03, 0.15) * (10 if seed % 8 == 7 else 1))
        X = np.vstack([X, rng.uniform(low - margin, high + margin, (count, X.shape[1]))])
        labels = np.append(labels, np.full(count, -1))
    order = rng.permutation(len(X))
    return X[order] * 10 ** rng.uniform(-3, 3), labels[order]


def draw_identities(
    identity_count: int, max_size: int, singleton_count: int, seed: int
) -> tuple[Points, NDArray[np.int64]]:
    """Unit vectors in 512 columns, like face embeddings: clusters of 2 to `max_size` rows.

    The singletons are labelled -1.
    """
    rng = np.random.default_rng(seed)
    sizes = [*rng.integers(2, max_size + 1, identity_count), *[1] * singleton_count]
    labels = np.repeat(np.arange(len(sizes)), sizes)
    centers = rng.normal(size=(len(sizes), 512))
    X = rng.normal(centers[labels], rng.uniform(0.4, 0.9, (len(labels), 1)))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    return X, np.where(labels < identity_count, labels, -1)


def _convert_polar(radius: Points | float, angle: Points) -> Points:
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


def _draw_disc(rng: Generator, n: int, radius: float = 1) -> Points:
    return _convert_polar(radius * np.sqrt(rng.random(n)), rng.uniform(0, TAU, n))


def _rotate(rng: Generator, points: Points) -> Points:
    return points @ np.linalg.qr(rng.normal(size=(points.shape[1],) * 2))[0]


def _draw_centers(rng: Generator, count: int, min_distance: float, column_count: int = 2) -> Points:
    """Random points at least `min_distance` from each other."""
    centers = np.zeros((1, column_count))
    while len(centers) < count:
        center = rng.uniform(-0.8, 0.8, column_count) * min_distance * count ** (1 / column_count)
        if np.linalg.norm(centers - center, axis=1).min() >= min_distance:
            centers = np.vstack([centers, center])
    return centers


def _draw_blobs(rng: Generator, n: int, centers: Points) -> list[Points]:
    size = max(n // len(centers), 25)
    return [rng.normal(center, 1, (size, len(center))) for center in centers]


def make_separated_blobs(rng: Generator, n: int) -> list[Points]:
    return _draw_blobs(rng, n, _draw_centers(rng, rng.integers(2, 9), rng.uniform(7, 14)))


def make_touching_blobs(rng: Generator, n: int) -> list[Points]:
    return _draw_blobs(rng, n, _draw_centers(rng, rng.integers(2, 7), rng.uniform(4, 6)))


def make_many_blobs(rng: Generator, n: int) -> list[Points]:
    return _draw_blobs(rng, n, _draw_centers(rng, rng.integers(12, 40), rng.uniform(4, 8)))


def make_wide_blobs(rng: Generator, n: int) -> list[Points]:
    return _draw_blobs(rng, n, _draw_centers(rng, rng.integers(3, 9), 7, rng.integers(3, 13)))


def make_overlapping_blobs(rng: Generator, n: int) -> list[Points]:
    """Blobs of unequal size whose tails overlap, so that only their centres separate."""
    centers = _draw_centers(rng, rng.integers(2, 20), rng.uniform(3.5, 5))
    sizes = 40 + n * rng.dirichlet(np.full(len(centers), 4))
    return [rng.normal(c, 1, (int(size), 2)) for c, size in zip(centers, sizes, strict=True)]


def make_wide_sheets(rng: Generator, n: int) -> list[Points]:
    """Close clusters in 10 to 60 columns, each spread along a few directions of its own."""
    column_count, count = rng.integers(10, 60), rng.integers(3, 11)
    spreads = np.arange(1, column_count + 1) ** -rng.uniform(0.4, 0.9)
    spreads /= np.linalg.norm(spreads)
    centers = rng.normal(0, rng.uniform(0.9, 1.6) / column_count**0.5, (count, column_count))
    shape = (max(n // 2 // count, 40), column_count)
    return [
        c + _rotate(rng, rng.normal(0, spreads * rng.uniform(0.8, 1.2), shape)) for c in centers
    ]


def make_few_wide_points(rng: Generator, n: int) -> list[Points]:
    """A few hundred points in close clusters, like a small table of measurements."""
    column_count, count = rng.integers(3, 16), rng.integers(2, 5)
    directions = np.linalg.qr(rng.normal(size=(16, count)))[0][:column_count].T
    centers = directions / np.linalg.norm(directions, axis=1, keepdims=True) * rng.uniform(3, 4.5)
    return [rng.normal(c, 1, (int(rng.uniform(40, 100)), column_count)) for c in centers]


def make_touching_polygons(rng: Generator, n: int) -> list[Points]:
    """Uniform diamonds in a row, whose corners meet."""
    count, pitch = rng.integers(2, 6), rng.uniform(0.9, 1.1)
    size = (max(n // 2 // count, 100), 2)
    return [rng.uniform(0, 1, size) + pitch * index for index in range(count)]


def make_unequal_densities(rng: Generator, n: int) -> list[Points]:
    centers = _draw_centers(rng, rng.integers(3, 7), 7)
    return [rng.normal(c, rng.uniform(0.25, 1.3), (n // len(centers), 2)) for c in centers]


def make_unequal_sizes(rng: Generator, n: int) -> list[Points]:
    centers = _draw_centers(rng, rng.integers(3, 9), 8)
    sizes = 20 + n * rng.dirichlet(np.full(len(centers), 0.6))
    return [rng.normal(c, 1, (int(size), 2)) for c, size in zip(centers, sizes, strict=True)]


def make_ellipses(rng: Generator, n: int) -> list[Points]:
    centers = _draw_centers(rng, rng.integers(3, 10), 9)
    size = n // len(centers)
    return [c + _rotate(rng, rng.normal(0, rng.uniform(0.3, 2, 2), (size, 2))) for c in centers]


def make_rings(rng: Generator, n: int) -> list[Points]:
    count, width = rng.integers(2, 5), rng.uniform(0.04, 0.12)
    size = max(n // count, 80 * count)
    return [
        _convert_polar(rng.normal(r + 1, width, size), rng.uniform(0, TAU, size))
        for r in range(count)
    ]


def make_spirals(rng: Generator, n: int) -> list[Points]:
    arms, turns, width = rng.integers(2, 4), rng.uniform(1, 2), rng.uniform(0.02, 0.2)
    angle = np.linspace(2, 2 + turns * TAU, n // arms)
    return [
        rng.normal(_convert_polar(angle, angle + TAU * arm / arms), width) for arm in range(arms)
    ]


def make_moons(rng: Generator, n: int) -> list[Points]:
    upper, width = int(n * rng.uniform(0.25, 0.5)), rng.uniform(0.04, 0.11)
    top, bottom = (_convert_polar(1, rng.uniform(0, np.pi, size)) for size in (upper, n - upper))
    return [rng.normal(top, width), rng.normal((1, 0.5) - bottom, width)]


def make_bridged_discs(rng: Generator, n: int) -> list[Points]:
    """Uniform discs, of which the first two are joined by a line of points."""
    centers = _draw_centers(rng, rng.integers(4, 8), 2.3)
    radii = rng.uniform(0.5, 1, len(centers))
    sizes = (n * radii**2 / (radii**2).sum()).astype(int)
    discs = [c + _draw_disc(rng, size, r) for c, size, r in zip(centers, sizes, radii, strict=True)]
    bridge = np.array_split(np.linspace(*centers[:2], int(n**0.5 / 2)), 2)
    return [np.vstack(parts) for parts in zip(discs, bridge, strict=False)] + discs[2:]


def make_tiles(rng: Generator, n: int) -> list[Points]:
    """Squares of jittered lattice points, with narrow gaps."""
    count, jitter = rng.integers(2, 7), rng.uniform(0, 0.3)
    side = int((n / count) ** 0.5)
    lattice, pitch = np.indices((side, side)).reshape(2, -1).T, side + rng.uniform(1, 4)
    return [rng.normal(lattice + pitch * np.array(divmod(i, 2)), jitter) for i in range(count)]


def make_nested_blobs(rng: Generator, n: int) -> list[Points]:
    """Groups of blobs. The blobs are the clusters."""
    group_centers = _draw_centers(rng, rng.integers(2, 5), rng.uniform(30, 60))
    return _draw_blobs(
        rng, n, np.vstack([c + _draw_centers(rng, rng.integers(2, 5), 7) for c in group_centers])
    )


def make_core_and_shell(rng: Generator, n: int) -> list[Points]:
    shell = rng.normal(size=(n // 2, rng.integers(2, 4)))
    shell *= rng.normal(1, 0.04, (n // 2, 1)) / np.linalg.norm(shell, axis=1, keepdims=True)
    return [shell, rng.normal(0, rng.uniform(0.05, 0.18), shell.shape)]


def make_mixed_densities(rng: Generator, n: int) -> list[Points]:
    """Densities up to a hundred times apart, where often no eps suits every cluster."""
    centers = _draw_centers(rng, rng.integers(1, 4), 6)
    dense_centers = np.add((3, 0), _draw_centers(rng, rng.integers(2, 4), rng.uniform(0.7, 1.5)))
    size = n // (len(centers) + len(dense_centers))
    sparse_clusters = [rng.normal(center, rng.uniform(0.5, 1), (size, 2)) for center in centers]
    return sparse_clusters + [
        rng.normal(center, rng.uniform(0.1, 0.2), (size, 2)) for center in dense_centers
    ]


def make_large_and_small(rng: Generator, n: int) -> list[Points]:
    count = rng.integers(1, 5)
    centers = _convert_polar(rng.uniform(1.35, 1.8), TAU * np.arange(count) / count)
    return [
        _draw_disc(rng, n),
        *(center + _draw_disc(rng, max(n // 30, 15), 0.2) for center in centers),
    ]


def make_few_points(rng: Generator, n: int) -> list[Points]:
    centers = _draw_centers(rng, rng.integers(2, 5), rng.uniform(4, 8), rng.integers(1, 5))
    return _draw_blobs(rng, n // 20, centers)


def make_cup_and_ball(rng: Generator, n: int) -> list[Points]:
    """Two uniform shapes with blurred edges that touch."""
    cup = _convert_polar(
        np.sqrt(rng.uniform(1.3**2, 2.3**2, n // 3)), rng.uniform(0, np.pi, n // 3)
    )
    blur = rng.uniform(0.03, 0.15)
    return [rng.normal(cup, blur), rng.normal(_draw_disc(rng, n // 5), blur)]


def make_one_cluster(rng: Generator, n: int) -> list[Points]:
    return [rng.normal(size=(n, 2)) if rng.random() < 0.5 else _draw_disc(rng, n)]


def make_no_clusters(rng: Generator, n: int) -> list[Points]:
    """Uniform points: the right answer does not divide them."""
    return [rng.random((n, rng.integers(2, 4)))]


TUNING_FAMILIES: list[Family] = [
    make_separated_blobs, make_touching_blobs, make_many_blobs, make_wide_blobs,
    make_unequal_densities, make_unequal_sizes, make_ellipses, make_rings, make_spirals, make_moons,
    make_bridged_discs, make_tiles, make_nested_blobs, make_core_and_shell, make_mixed_densities,
    make_large_and_small, make_few_points, make_cup_and_ball, make_one_cluster, make_no_clusters,
    make_overlapping_blobs, make_wide_sheets, make_few_wide_points, make_touching_polygons,
]  # fmt: skip


def make_waves(rng: Generator, n: int) -> list[Points]:
    count, width = rng.integers(2, 6), rng.uniform(0.05, 0.15)
    x = rng.uniform(0, 8, (count, max(n // count, 120)))
    return [rng.normal(np.c_[x[i], np.sin(x[i]) + 1.6 * i], width) for i in range(count)]


def make_chain_links(rng: Generator, n: int) -> list[Points]:
    count, width = rng.integers(2, 5), rng.uniform(0.03, 0.1)
    hoops = [_convert_polar(1, rng.uniform(0, TAU, n // count)) for _ in range(count)]
    links = [np.insert(hoop, 1 + i % 2, 0, axis=1) for i, hoop in enumerate(hoops)]
    return [rng.normal(np.add(link, (1.4 * i, 0, 0)), width) for i, link in enumerate(links)]


def make_face(rng: Generator, n: int) -> list[Points]:
    eyes = [rng.normal((x, 0.35), rng.uniform(0.04, 0.08), (n // 8, 2)) for x in (-0.35, 0.35)]
    mouth = _convert_polar(rng.normal(0.55, 0.03, n // 4), rng.uniform(0.58, 0.92, n // 4) * TAU)
    return [*eyes, mouth, _convert_polar(rng.normal(1, 0.03, n // 2), rng.uniform(0, TAU, n // 2))]


def make_scribbles(rng: Generator, n: int) -> list[Points]:
    """Thick random walks, which may cross."""
    centers = _draw_centers(rng, rng.integers(4, 10), 1.2)
    size = n // len(centers)
    headings = rng.uniform(0, TAU, (len(centers), 1))
    headings = headings + rng.normal(0, 2 / size**0.5, (len(centers), size)).cumsum(axis=1)
    paths = [_convert_polar(1.5 / size, heading).cumsum(axis=0) for heading in headings]
    return [
        c + p - p.mean(0) + _draw_disc(rng, size, 0.1) for c, p in zip(centers, paths, strict=True)
    ]


def make_heavy_tails(rng: Generator, n: int) -> list[Points]:
    centers = _draw_centers(rng, rng.integers(3, 12), rng.uniform(8, 14))
    return [center + rng.standard_t(4, (n // len(centers), 2)) for center in centers]


def make_comets(rng: Generator, n: int) -> list[Points]:
    centers = _draw_centers(rng, rng.integers(3, 8), 9)
    size = (n // len(centers), 2)
    return [center + _rotate(rng, rng.gamma((1.5, 4), (1, 0.25), size)) for center in centers]


def make_blob_lattice(rng: Generator, n: int) -> list[Points]:
    side = rng.integers(2, 7)
    return _draw_blobs(rng, n, np.indices((side, side)).reshape(2, -1).T * rng.uniform(4.5, 8))


def make_stripes(rng: Generator, n: int) -> list[Points]:
    count, length = rng.integers(2, 6), rng.uniform(2, 5)
    return [rng.normal((0, i), (length, 0.1), (n // count, 2)) for i in range(count)]


def make_wedges(rng: Generator, n: int) -> list[Points]:
    """Slices of a ring, denser toward its middle."""
    count = rng.integers(3, 7)
    angles = (np.arange(count)[:, None] + rng.uniform(0, 0.7, (count, n // count))) * TAU / count
    return [_convert_polar(rng.uniform(0.5, 1.5, len(angle)), angle) for angle in angles]


def make_boxes(rng: Generator, n: int) -> list[Points]:
    """Uniform boxes in 3 columns, of unequal volume."""
    centers = _draw_centers(rng, rng.integers(3, 8), 3, 3)
    halves = rng.uniform(0.3, 1.1, centers.shape)
    size = (n // len(centers), 3)
    return [rng.uniform(c - h, c + h, size) for c, h in zip(centers, halves, strict=True)]


def make_pixels(rng: Generator, n: int) -> list[Points]:
    """Blobs rounded to integers, so full of ties and duplicates."""
    blobs = _draw_blobs(rng, n, _draw_centers(rng, rng.integers(3, 9), 7))
    zoom = rng.uniform(1.5, 5)
    return [np.round(blob * zoom) for blob in blobs]


def make_horseshoe(rng: Generator, n: int) -> list[Points]:
    """An arc around two blobs that nearly touch it."""
    arc = _convert_polar(rng.normal(7.5, 0.35, n // 3), rng.uniform(-0.15, 0.65, n // 3) * TAU)
    return [arc, *_draw_blobs(rng, 2 * n // 3, np.array([[-1, 0], [1, 0]]) * rng.uniform(2.5, 3.5))]


HELD_OUT_FAMILIES: list[Family] = [
    make_waves, make_chain_links, make_face, make_scribbles, make_heavy_tails, make_comets,
    make_blob_lattice, make_stripes, make_wedges, make_boxes, make_pixels, make_horseshoe,
]  # fmt: skip
