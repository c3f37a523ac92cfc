"""gridscan's benchmarks. Run `python benches/python SUBCOMMAND --help`; they need Linux."""

import argparse
import importlib
import sys
from pathlib import Path

# The label checker and the local Dask cluster are those of the tests.
sys.path.append(str(Path(__file__).resolve().parents[2] / "tests" / "python"))

# Each module has `add_arguments` and `run_benchmark`, and is imported only when selected.
SUBCOMMAND_MODULES = {
    "compare": "compare",
    "chart": "chart",
    "regression": "regression",
    "scaling": "scaling",
    "overhead": "overhead",
    "eps-quality": "eps_quality",
    "cli": "command_line",
    "dask": "dask_jobs",
    "embeddings": "embeddings",
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subcommand", choices=SUBCOMMAND_MODULES)
    subcommand = parser.parse_args(sys.argv[1:2]).subcommand
    module = importlib.import_module(SUBCOMMAND_MODULES[subcommand])
    parser = argparse.ArgumentParser(f"{parser.prog} {subcommand}", description=module.__doc__)
    module.add_arguments(parser)
    module.run_benchmark(parser.parse_args(sys.argv[2:]))
