"""Seeded input generators, and the loader of real data sets."""

import math
from pathlib import Path

import joblib
import numpy as np

from embeddings import get_cache_path
from workloads import EARTH_RADIUS_KM, Points

MILLION = 1_000_000
DISK_CACHE = joblib.Memory(Path(__file__).resolve().parents[2] / ".bench-cache", verbose=0)


def make_blobs(row_count: int, column_count: int, seed: int = 0) -> Points:
    """20 Gaussian clusters of sigma 1 in a box of side 100, and 5% uniform noise, shuffled."""
    rng = np.random.default_rng(seed)
    centers = rng.uniform(0, 100, (20, column_count))
    X = centers[rng.integers(20, size=row_count)] + rng.normal(size=(row_count, column_count))
    is_noise = rng.random(row_count) < 0.05
    X[is_noise] = rng.uniform(0, 100, (is_noise.sum(), column_count))
    return X


def make_separated(
    row_count: int, column_count: int, seed: int = 0, cluster_count: int = 400
) -> Points:
    """float32 Gaussian clusters of sigma 1 in a box of side 100, without noise, shuffled."""
    rng = np.random.default_rng([seed, 1])
    centers = rng.uniform(0, 100, (cluster_count, column_count)).astype(np.float32)
    X = make_noise(row_count, column_count, seed)
    return X + centers[rng.integers(cluster_count, size=row_count)]


def make_uniform(row_count: int, column_count: int, seed: int = 0) -> Points:
    return np.random.default_rng(seed).random((row_count, column_count))


def compute_uniform_eps(row_count: int, column_count: int, neighbor_count: float) -> float:
    """The radius at which a point of `make_uniform` has `neighbor_count` others on average."""
    unit_ball_volume = math.pi ** (column_count / 2) / math.gamma(column_count / 2 + 1)
    return (neighbor_count / row_count / unit_ball_volume) ** (1 / column_count)


def make_spreader(row_count: int, column_count: int, seed: int = 0) -> Points:
    """Gan and Tao's seed spreader: a random walk with 100 points a step and about 10 restarts."""

    def draw_directions(count: int) -> Points:
        vectors = rng.normal(size=(count, column_count))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    rng = np.random.default_rng(seed)
    step_count = math.ceil(row_count / 100)
    path = 50 * column_count * draw_directions(step_count)
    for i, restarts in enumerate(rng.random(step_count) < 10 / step_count):
        path[i] = rng.uniform(0, 1e5, column_count) if restarts or i == 0 else path[i - 1] + path[i]
    radii = 100 * rng.random((row_count, 1)) ** (1 / column_count)
    X = path.repeat(100, axis=0)[:row_count] + radii * draw_directions(row_count)
    is_noise = rng.random(row_count) < 1e-4
    X[is_noise] = rng.uniform(0, 1e5, (is_noise.sum(), column_count))
    return X[rng.permutation(row_count)]


def make_noise(row_count: int, column_count: int, seed: int = 0) -> Points:
    """Standard normal float32 values, so that no direction prunes."""
    return np.random.default_rng(seed).standard_normal((row_count, column_count), np.float32)


def make_embeddings(row_count: int, column_count: int, seed: int = 0) -> Points:
    """float32 rows with a power-law spectrum, in topics of about 50 at cosine 0.01 to 0.5."""
    rng = np.random.default_rng([seed, 1])
    topics = rng.standard_normal((row_count // 50, column_count), np.float32)
    X = make_noise(row_count, column_count, seed)
    X *= rng.uniform(0.1, 1, (row_count, 1))
    X += topics[rng.integers(len(topics), size=row_count)]
    return X / np.arange(4, 4 + column_count, dtype=np.float32) ** 0.4


def convert_to_xyz(lat_lon: Points) -> Points:
    """Convert latitudes and longitudes in degrees to x, y, z in km."""
    lat, lon = np.radians(lat_lon).T
    xyz = np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)
    return EARTH_RADIUS_KM * np.column_stack(xyz)


def load_embeddings(name: str, row_count: int, seed: int = 0) -> Points:
    """A random subset of the corpus `name` that the subcommand `embeddings` has cached."""
    X = np.load(get_cache_path(name))["points"]
    return X[np.random.default_rng(seed).choice(len(X), row_count, replace=False)]


def load_points(data_directory: Path, name: str) -> Points:
    """Read `name`.npz. Wide data sets are timed as float32."""
    X = np.load(data_directory / f"{name}.npz")["points"]
    return np.ascontiguousarray(X, np.float32 if X.shape[1] > 100 else None)
