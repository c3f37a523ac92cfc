"""The subcommands. Each is one entry of `COMMANDS`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from gridscan.cli._dbscan import run_cluster, run_eps
from gridscan.cli._duplicates import run_duplicates
from gridscan.cli._flag_values import parse_positive
from gridscan.cli._hdbscan import run_hdbscan
from gridscan.cli._nearest import run_nearest
from gridscan.cli._options import Options, Section

_INPUT_SECTIONS = {
    Section.POINTS,
    Section.EXECUTION,
    Section.TEXT,
    Section.CONTAINERS,
    Section.IMAGES,
}
_CLUSTERING_SECTIONS = {
    Section.DENSITY,
    Section.CLUSTERS,
    Section.OUTPUT,
    Section.PLOT,
    Section.CLUSTER_PLOT,
}


@dataclass(frozen=True, kw_only=True)
class Command:
    """A subcommand: its function, its flags and its help."""

    run: Callable[[Options], None]
    description: str
    sections: set[Section]
    # The settings that differ from a flag's declaration, by the name of its field in `Options`.
    overrides: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    requires_radius: bool = True  # whether `Section.RADIUS`, if it has that, is required
    examples: str


COMMANDS = {
    "cluster": Command(
        run=run_cluster,
        description="label each point with its cluster, or -1",
        sections={Section.RADIUS, Section.DBSCAN, *_CLUSTERING_SECTIONS, *_INPUT_SECTIONS},
        examples="""\
  gridscan cluster stops.csv --lat latitude --lon longitude --eps-m 15 -o out.csv --plot map.png
  gridscan cluster gps.csv --lat lat --lon lon --eps-m 15 --time t --eps-time 5min -o out.csv
  gridscan cluster table.parquet --columns x,y,z --eps 0.5 -o out.parquet --summary clusters.csv
  gridscan cluster shops.gpkg --eps-m 200 -o labelled.gpkg --summary hulls.gpkg
  gridscan cluster scan.laz --eps 5 --where "classification != 2" -o labelled.laz
  gridscan cluster page.png --eps 3 -o coloured.png
  cat points.txt | gridscan cluster - --eps auto > labelled.csv
""",
    ),
    "hdbscan": Command(
        run=run_hdbscan,
        description="the same with HDBSCAN, which needs no eps and adapts to each density",
        sections={Section.HDBSCAN, *_CLUSTERING_SECTIONS, *_INPUT_SECTIONS},
        overrides={
            "min_cluster_size": {"default": 5},
            "min_samples": {
                "default": None,
                "help": "neighbour count of a core (--min-cluster-size)",
            },
        },
        examples="""\
  gridscan hdbscan towns.csv --lat lat --lon lon --min-cluster-size 50 -o out.csv --plot map.png
""",
    ),
    "eps": Command(
        run=run_eps,
        description="print a suggested eps",
        sections={Section.DENSITY, Section.PLOT, *_INPUT_SECTIONS},
        overrides={"plot": {"help": "an image of the evidence for the suggestion"}},
        examples="""\
  gridscan eps table.csv --columns x,y --plot eps.png
""",
    ),
    "duplicates": Command(
        run=run_duplicates,
        description="label each near-duplicate with the row that it duplicates, and others with -1",
        sections={Section.RADIUS, Section.DUPLICATES, Section.OUTPUT, *_INPUT_SECTIONS},
        overrides={
            "eps": {"type": parse_positive, "help": "the greatest distance between duplicates"},
            "eps_m": {"type": parse_positive},
            "label_column": {"default": "duplicate_of"},
        },
        examples="""\
  gridscan duplicates texts.parquet --columns vector --metric cosine --eps 0.1 -o out.parquet
""",
    ),
    "nearest": Command(
        run=run_nearest,
        description="add each point's nearest row in another file, or -1, and the distance to it",
        sections={Section.RADIUS, Section.NEAREST, Section.OUTPUT, *_INPUT_SECTIONS},
        overrides={
            "eps": {
                "type": parse_positive,
                "default": math.inf,
                "help": "the greatest distance of a match (unlimited)",
            },
            "eps_m": {"type": parse_positive},
            "label_column": {"default": "reference_row"},
        },
        requires_radius=False,
        examples="""\
  gridscan nearest new.parquet --reference old.parquet --columns vector --metric cosine --eps 0.1
  gridscan nearest homes.csv --lat lat --lon lon --reference stops.gpkg -o out.csv
""",
    ),
}
