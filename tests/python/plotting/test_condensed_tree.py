"""The view of `Hierarchy.plot`."""

import numpy as np
from matplotlib.figure import Figure

import gridscan


def test_cluster_of_near_duplicates_does_not_extend_the_eps_axis():
    spreads = np.repeat([1, 1, 1, 1e-9], 50)
    X = np.random.default_rng(0).normal(np.repeat([0, 20, 40, 60], 50), spreads)
    ax = gridscan.build_hierarchy(X).plot(30, Figure().subplots())
    low, high = ax.get_ylim()
    assert 1e-3 < low < 0.1
    assert [low < text.get_position()[1] < high for text in ax.texts] == [True] * 4


def test_selected_clusters_have_the_colours_of_the_result():
    X = np.random.default_rng(0).normal(np.repeat(np.arange(14) * 30, np.arange(40, 54)))
    hierarchy = gridscan.build_hierarchy(X)
    boxes = hierarchy.plot(30, Figure().subplots()).collections[0]
    widths = [round(path.get_extents().width) for path in boxes.get_paths()]
    colors = boxes.get_facecolor()[[widths.index(size) for size in range(40, 54)], :3]
    np.testing.assert_allclose(colors * 255, hierarchy.extract_hdbscan(30).colours()[:-1])
