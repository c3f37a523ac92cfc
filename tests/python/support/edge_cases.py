"""Random edge cases: rows, metrics and combinations of options."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from support import reference

ALGORITHMS = ("auto", "grid", "tree", "brute", "queue")
NORMS = ("euclidean", "manhattan", "chebyshev")
SPARSE_METRICS = ("euclidean", "manhattan", "cosine")
BIT_METRICS = ("hamming", "jaccard", "rogerstanimoto")
SCIPY_METRICS = ("sqeuclidean", "canberra", *BIT_METRICS)
# Their sines and powers may differ from the reference's in the last bit, so they get no near ties,
# and their distances a relative and an absolute tolerance.
INEXACT = {"minkowski": (1e-12, 0), "haversine": (1e-7, 1e-14), "geo": (1e-7, 1e-7)}


@dataclass
class Case:
    rows: np.ndarray  # the fitted rows, then those that are only predicted
    row_count: int  # of fitted rows
    form: str  # how the rows are passed: dense, sparse, (sparse) precomputed or callable
    options: dict  # the keywords that describe the data, except `groups` and `time`
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    min_samples: int = 5

    def compute_distances(self, indices):
        """From these rows to the fitted ones. NaN is for pairs that are never neighbors."""
        queries, fitted = self.rows[indices], self.rows[: self.row_count]
        metric = self.options["metric"], self.options.get("p")
        with np.errstate(invalid="ignore"):
            if "boxsize" in self.options:
                boxsize = self.options["boxsize"]
                D = reference.compute_periodic_distances(queries, fitted, boxsize, *metric)
            else:
                D = reference.compute_distances(queries, fitted, *metric)
        D[np.equal.outer(indices, np.arange(self.row_count))] = 0  # also of a cosine zero row
        D[~np.isfinite(queries).all(axis=1)] = D[:, ~np.isfinite(fitted).all(axis=1)] = np.nan
        if self.groups is not None:
            D = reference.mask_other_groups(D, self.groups[indices], self.groups[: self.row_count])
        if self.times is not None:
            times = self.times[indices], self.times[: self.row_count]
            D = reference.mask_other_times(D, *times, self.options["eps_time"])
        return D

    def compare_times(self, indices):
        """Whether each of these rows has the time of each fitted row."""
        if self.times is None:
            return True
        return np.equal.outer(self.times[indices], self.times[: self.row_count])

    def create_fit_arguments(self):
        """`X`, and the keywords of `cluster` that describe it."""
        X, keywords = self.create_predict_arguments(slice(self.row_count))
        keywords |= self.options
        metric = self.options["metric"]
        if self.form == "callable":
            keywords["metric"] = lambda a, b: reference.compute_distances([a], [b], metric).item()
        elif "precomputed" in self.form:
            keywords["metric"] = "precomputed"
        return X, keywords

    def create_predict_arguments(self, indices):
        """These rows as an argument, and their `groups` and `time`."""
        X = self.rows[indices]
        if "precomputed" in self.form:
            X = reference.compute_distances(X, self.rows[: self.row_count], self.options["metric"])
        if self.form == "sparse precomputed":
            X = sparse.coo_array((X.ravel(), np.indices(X.shape).reshape(2, -1)))
        elif self.form == "sparse":
            X = sparse.csr_array(X)
        attributes = {"groups": self.groups, "time": self.times}
        return X, {
            name: values[indices] for name, values in attributes.items() if values is not None
        }


def choose_option(rng, options):
    return options[rng.integers(len(options))]


def generate_shape(rng, rows, columns, with_ties):
    """Points in one of several shapes, about a unit across."""
    shapes = ["blobs", "uniform", "flat", "walk", "scales"] + ["lattice", "tenths"] * with_ties
    shape = choose_option(rng, shapes)
    X = rng.normal(size=(rows, columns))
    if shape == "blobs":
        centers = rng.normal(size=(rng.integers(1, 12), columns))
        members = rng.integers(len(centers), size=rows)
        X = centers[members] + X * 10 ** rng.uniform(-4, 0, len(centers))[members, None]
    elif shape == "uniform":
        X = rng.random((rows, columns))
    elif shape == "flat":
        rank = rng.integers(1, 4)
        X = rng.random((rows, rank)) @ rng.normal(size=(rank, columns)) + X * choose_option(
            rng, [0, 1e-3]
        )
    elif shape == "walk":
        X = X.cumsum(axis=0) / np.sqrt(rows)
    elif shape == "scales":
        X *= 2.0 ** -rng.integers(40, size=(rows, 1))
    else:
        side = int(max(2, (rows * choose_option(rng, [0.1, 1, 4])) ** (1 / columns)))
        X = rng.integers(side, size=(rows, columns)) * (1.0 if shape == "lattice" else 0.1)
    if rng.random() < 0.3:
        X = X[rng.integers(max(1, int(rows * choose_option(rng, [0.02, 0.5]))), size=rows)]
    return X


def generate_points(rng, rows, columns, metric):
    X = generate_shape(rng, rows, columns, with_ties=metric not in INEXACT)
    if metric in ("geo", "haversine"):
        center = choose_option(rng, [(0, 180), (89.99, 0), (-90, 10), (47, 8)])
        X = center + X * choose_option(rng, [0.01, 1, 100])
        X[:, 0] = np.degrees(np.arcsin(np.sin(np.radians(X[:, 0])))).clip(-89.9999, 89.9999)
        X = X.round(6) + rng.normal(size=X.shape) * 1e-6
        X[rng.integers(rows, size=rows // 8)] = X[0]
        return X if metric == "geo" else np.radians(X)
    if rng.random() < 0.2:
        X *= 10.0 ** rng.integers(-3, 4, columns)
    if rng.random() < 0.1:
        X[:, rng.integers(columns)] = 7
    if rng.random() < 0.3 and metric != "minkowski":
        X += choose_option(rng, [1e3, -6e5, 1.7e9])
    if rng.random() < 0.15:
        X[rng.integers(rows, size=2), rng.integers(columns)] = choose_option(
            rng, [-1e12, 1e7, -3.4e38]
        )
    if rng.random() < 0.2 and metric == "cosine":
        X[rng.integers(rows, size=3)] = 0
    if rng.random() < 0.25 and metric != "minkowski":
        return X.astype(np.float32)
    return X * (
        choose_option(rng, [1e-90, 1e80]) if rng.random() < 0.05 and metric != "minkowski" else 1
    )


def choose_eps(rng, D, min_samples, with_ties, max_rank=np.inf):
    """A distance that occurs, or one just beside it, so that the last bit decides."""
    row_distances = np.sort(D[rng.integers(len(D))])
    row_distances = row_distances[np.isfinite(row_distances)]
    if not len(row_distances):
        return 1.0
    rank = choose_option(
        rng, [1, min_samples, min_samples, 3 * min_samples, rng.integers(len(row_distances))]
    )
    eps = (
        row_distances[min(rank, max_rank, len(row_distances) - 1)]
        or row_distances[-1] * 1e-3
        or 1.0
    )
    if with_ties:
        return float(choose_option(rng, [eps, eps, np.nextafter(eps, 0), eps * 1.01]))
    while (abs(D / eps - 1) < 1e-5).any():
        eps *= 1 + 1e-3 * rng.random()
    return float(eps)


def generate_weights(rng, rows):
    kinds = [[0, 1, 2, 5], [0.1, 0.2, 0.3, 1], [-1, 1, 1, 2.5], [1e-30, 1, 1e30], [-0.1, 0.1, 0.7]]
    return rng.choice(choose_option(rng, kinds), rows).astype(float)


def generate_case(seed, is_large=False):
    """A large case reaches the parallel code, and is too large for a full distance matrix."""
    rng = np.random.default_rng([seed, is_large])
    metrics = [*NORMS * 3, "euclidean", "euclidean", "cosine", "cosine", "minkowski", *INEXACT]
    metric = choose_option(rng, metrics if is_large or rng.random() < 0.9 else SCIPY_METRICS)
    forms = ["dense"] * 8 + ["sparse"] * 2 * (metric in SPARSE_METRICS)
    if metric in NORMS and not is_large:
        forms += ["precomputed", "sparse precomputed", "callable"]
    form = choose_option(rng, forms)
    row_count, column_count = _choose_shape(rng, metric, form, is_large)
    total_count = row_count + (row_count // 2 if is_large else 30)

    rows = generate_points(rng, total_count, column_count, metric)
    if form == "sparse":
        rows *= rng.random(rows.shape) < choose_option(rng, [0.5, 3 / column_count])
    if metric in BIT_METRICS:
        rows = 1.0 * (rows > np.median(rows, axis=0))
    if is_large and rng.random() < 0.3:
        rows[:row_count] = rows[rows[:row_count, 0].argsort()]
    rows[-5:] = rows[rng.integers(row_count, size=5)]
    case = Case(rows, row_count, form, {"metric": metric})

    if metric == "minkowski":
        case.options["p"] = choose_option(rng, [0.5, 1.5, 2.7, 3, 4, 7])
    if metric in (*NORMS, "minkowski") and form == "dense" and rng.random() < 0.2:
        factors = rng.choice([0, 0.3, 1, 1, 1.1], column_count)
        case.options["boxsize"] = abs(rows[rng.integers(row_count, size=4)]).max(axis=0) * factors
    if rng.random() < 0.2:
        case.options["sample_weight"] = generate_weights(rng, row_count)
    if rng.random() < 0.2:
        case.groups = rng.integers(choose_option(rng, [1, 3, 40]), size=total_count)
    if rng.random() < 0.25:
        _add_times(rng, case)
    if rng.random() < 0.1 and "precomputed" not in form:
        missing_rows = rng.integers(total_count, size=1 + row_count // 20)
        missing_value = choose_option(rng, [np.nan, np.inf, -np.inf])
        rows[missing_rows, rng.integers(column_count)] = missing_value
        case.options["missing"] = "noise"
    elif form == "dense" and abs(rows).max() < 2**15 and not (rows % 1).any():
        case.rows = rows.astype(choose_option(rng, [np.int16, np.int64, rows.dtype]))
    case.rows = np.asarray(case.rows, order=choose_option(rng, "CCCF"))

    large_rank = int(min(row_count + 1, 1500) ** rng.uniform(0.5, 1))
    case.min_samples = choose_option(rng, [1, 2, 3, 5, 5, 10, 17, large_rank, large_rank])
    return case


def _choose_shape(rng, metric, form, is_large):
    column_count = choose_option(rng, [1, 2, 2, 2, 3, 3, 3, 4, 5, 8, 12, 17, 30, 60, 140])
    if metric in ("geo", "haversine"):
        column_count = 2
    elif metric == "minkowski" or form == "callable":
        column_count = min(column_count, 8)
    elif rng.random() < 0.005:
        column_count = 800
    if is_large:
        # The run time may be quadratic, except with a few dense columns.
        is_pruned = column_count <= 3 and form == "dense"
        max_row_count = 200_000 if is_pruned else 60_000 / column_count**0.5
        if metric == "minkowski" or form == "sparse":
            max_row_count = 20_000 if is_pruned else 3000
        return int(1500 * (max_row_count / 1500) ** rng.random()), column_count
    max_row_count = 40 if form == "callable" else choose_option(rng, [60, 60, 60, 630])
    return int(max_row_count ** rng.random() ** 0.7), column_count


def _add_times(rng, case):
    tick_count = choose_option(rng, [2, 10, 60, case.row_count])
    ticks = rng.integers(tick_count, size=len(case.rows))
    if rng.random() < 0.3:
        ticks[: case.row_count].sort()
    window = choose_option(rng, [0, 1, 3, 20, tick_count // 5])
    kinds = [
        (ticks - 5, window),
        (0.1 * ticks, 0.1 * window),  # Rounding decides the ties.
        (np.datetime64("2026-01-01", "ns") + ticks.astype("m8[ns]"), np.timedelta64(window, "ns")),
    ]
    case.times, case.options["eps_time"] = choose_option(rng, kinds)
