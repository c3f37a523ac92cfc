"""The task graph from input chunks to their labels."""

import operator

import numpy as np
from dask.task_spec import List, TaskRef

from gridscan._errors import Argument, ArgumentValueError
from gridscan._types import Labels
from gridscan.distributed import _merge, _plan, _tasks
from gridscan.distributed._boxes import Box, find_adjacent_regions
from gridscan.distributed._conversion import ChunkConverter
from gridscan.distributed._graph import Graph, Stage
from gridscan.distributed._hashing import merge_checksums
from gridscan.distributed._profile import InputProfile
from gridscan.distributed._shuffle import shuffle_blocks


def add_clustering(
    graph: Graph, chunks: Stage, profile: InputProfile, region_rows: int | None
) -> Stage:
    """Plan the regions, and add the tasks that compute the labelled records of each of `chunks`."""
    converter = graph.add_constant(profile.converter)
    batches = graph.map(ChunkConverter.convert_chunk, converter, chunks)
    aggregator, (tree, boxes, _) = _plan.create_plan(graph, batches, profile, region_rows)
    template = profile.sample.rows.take(np.arange(0))
    if aggregator is not None:
        template = template._replace(weights=np.empty(0))
    engine = profile.converter.engine
    context = _tasks.TaskContext.from_template(
        engine, len(boxes), template, sum(profile.row_counts)
    )

    constants = converter, graph.add_constant(aggregator), graph.add_constant(tree)
    packed = graph.map(_tasks.pack_points, context, *constants, chunks)
    blocks, chunk_states, checksums = graph.unzip(packed, 3)
    blocks = shuffle_blocks(graph, blocks, context.point_schema, len(boxes))
    clustered = graph.map(_tasks.cluster_region, context, boxes, blocks)
    regions, boundary_cores, first_cores = graph.unzip(clustered, 3)
    all_maps = _add_label_maps(graph, boxes, boundary_cores, first_cores)
    [all_maps] = graph.add_stage(
        _verify_content, [(all_maps, List(*checksums), merge_checksums(profile.content_checksums))]
    )
    region_indices = list(range(len(boxes)))
    label_maps = graph.map(operator.getitem, all_maps, region_indices)
    blocks = graph.map(_tasks.pack_labels, context, region_indices, regions, label_maps)
    blocks = shuffle_blocks(graph, blocks, context.label_schema, len(chunks))
    return graph.map(_tasks.collect_labels, context, chunk_states, blocks)


def add_size_filter(graph: Graph, records: Stage, min_cluster_size: int) -> Stage:
    """Add the tasks that relabel clusters smaller than `min_cluster_size` as noise."""
    sizes = graph.reduce(_merge.merge_cluster_sizes, graph.map(_merge.count_cluster_sizes, records))
    [label_map] = graph.map(_merge.build_size_filter, [sizes], min_cluster_size)
    return graph.map(_merge.apply_label_map, label_map, records)


def _add_label_maps(
    graph: Graph, boxes: list[Box], boundary_cores: Stage, first_cores: Stage
) -> TaskRef:
    """Add the task that returns every region's map from local to global labels."""
    adjacency = [(i, *others.tolist()) for i, others in enumerate(find_adjacent_regions(boxes))]
    calls = [(regions, *(boundary_cores[region] for region in regions)) for regions in adjacency]
    edges = graph.add_stage(_merge.match_boundary_cores, calls)
    [maps] = graph.add_stage(_merge.assign_global_labels, [(List(*first_cores), List(*edges))])
    return maps


def _verify_content(label_maps: list[Labels], checksums: list[int], expected: int) -> list[Labels]:
    """Return `label_maps` if the clustered rows are those that the plan was made for."""
    if merge_checksums(checksums) != expected:
        raise ArgumentValueError(
            t"the rows of {Argument('X')}, time, sample_weight or groups changed between "
            t"computations: call persist() on the collection that they derive from before cluster"
        )
    return label_maps
