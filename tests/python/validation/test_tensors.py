"""PyTorch tensors, represented by a class with the same restrictions."""

import numpy as np
import pytest

import gridscan


class Tensor:
    """Hashed by identity. numpy cannot read it if it has a gradient or is bfloat16."""

    requires_grad = False
    __hash__ = object.__hash__

    def __init__(self, values, dtype="torch.float32", requires_grad=False):
        self._values, self.dtype, self.requires_grad = np.asarray(values), dtype, requires_grad
        self.shape, self.ndim = self._values.shape, self._values.ndim

    def float(self):
        return Tensor(self._values.astype(np.float32), requires_grad=self.requires_grad)

    def numpy(self, *, force=False):
        if self.dtype == "torch.bfloat16":
            raise TypeError("numpy has no bfloat16")
        if self.requires_grad and not force:
            raise RuntimeError("the tensor has a gradient")
        return self._values

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.numpy(), dtype)

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (Tensor(row, self.dtype, self.requires_grad) for row in self._values)


@pytest.fixture(params=[{"dtype": "torch.bfloat16"}, {"requires_grad": True}], ids=str)
def create_tensor(request):
    return lambda values: Tensor(values, **request.param)


ROWS = [[0.0], [1], [9], [5]]


@pytest.mark.parametrize("container", [lambda tensor: tensor, list])
def test_every_array_argument_takes_tensor(create_tensor, container):
    X, ones = container(create_tensor(ROWS)), container(create_tensor([1.0] * 4))
    options = {"groups": ones, "time": ones, "eps_time": 1, "boxsize": create_tensor([10.0])}
    result = gridscan.cluster(X, 1, 2, sample_weight=ones, **options)
    assert result.labels.tolist() == result.predict(X, ones, ones).tolist() == [0, 0, 0, -1]
    priority = container(create_tensor([0.0, 1, 0, 0]))
    assert gridscan.find_duplicates(X, 1, priority=priority).duplicate_of.tolist() == [1, 1, 2, 3]
    assert gridscan.DBSCAN(1, min_samples=2).fit_predict(X).tolist() == [0, 0, -1, -1]


@pytest.mark.parametrize("create_integer", [np.array, Tensor])
def test_every_scalar_argument_takes_zero_dimensional_tensor(create_tensor, create_integer):
    one, two = create_tensor(1.0), create_integer(2)
    options = {"sample_weight": one, "time": [0] * 4, "eps_time": one, "n_jobs": two}
    result = gridscan.cluster(ROWS, one, two, metric="minkowski", p=one, **options)
    assert result.labels.tolist() == [0, 0, -1, -1]


def test_callable_metric_may_return_tensor(create_tensor):
    result = gridscan.cluster(ROWS, 1, 2, metric=lambda a, b: create_tensor(abs(a - b).sum()))
    assert result.labels.tolist() == [0, 0, -1, -1]


def test_rows_may_be_lists_of_tensors(create_tensor):
    rows = [list(row) for row in create_tensor(ROWS)]
    assert gridscan.cluster(rows, 1, 2).labels.tolist() == [0, 0, -1, -1]


def test_image_may_be_tensor(create_tensor):
    assert gridscan.image_points(create_tensor([[1.0, 0]])).tolist() == [[1, 0]]


@pytest.mark.parametrize("wrap", [list, lambda keys: [("a", key) for key in keys]])
def test_tensor_keys_are_compared_by_value(wrap):
    result = gridscan.cluster([0] * 4, 1, 2, groups=wrap(Tensor([0, 0, 1, 1])))
    assert result.labels.tolist() == [0, 0, 1, 1]
    assert result.predict([0, 0], wrap([1, 0])).tolist() == [1, 0]


def test_vector_keys_are_rejected():
    with pytest.raises(TypeError, match=r"groups .* shape \(2,\)"):
        gridscan.cluster([0, 0], 1, 2, groups=list(Tensor([[0, 1], [0, 1]])))
