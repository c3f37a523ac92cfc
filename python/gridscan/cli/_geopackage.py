"""Changes to a copy of an existing GeoPackage, which is an SQLite database."""

import os
import shutil
import sqlite3
from collections.abc import Container, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from numpy.typing import NDArray


def copy_database(path: str, copy_path: Path) -> None:
    """Copy the GeoPackage `path`, unless it has a transaction that the copy would omit."""
    if any(os.path.exists(os.path.realpath(path) + suffix) for suffix in ("-wal", "-journal")):
        raise ValueError("it is open in another program: close it, or use another path")
    shutil.copyfile(path, copy_path)


def write_columns(
    path: Path,
    layer_name: str,
    columns: Mapping[str, NDArray[Any]],
    ids: NDArray[Any],
    replaced_names: Container[str],
) -> None:
    """Add or replace `columns`. GDAL would recreate the layer, without its metadata or indexes."""
    table = _quote_identifier(layer_name)
    new_types = {
        name: "REAL" if values.dtype.kind == "f" else "INTEGER" for name, values in columns.items()
    }
    try:
        with closing(sqlite3.connect(path, autocommit=True)) as database:
            # A user's triggers would record edits, and the R-tree triggers need GDAL's functions.
            database.setconfig(sqlite3.SQLITE_DBCONFIG_ENABLE_TRIGGER, False)
            database.execute("PRAGMA journal_mode = OFF")  # A copy needs no rollback.
            database.execute("BEGIN")
            key = "rowid"
            query = "SELECT name, type, pk FROM pragma_table_info(?)"
            for name, type_name, is_key in database.execute(query, [layer_name]).fetchall():
                if new_types.get(name) == type_name and not is_key:
                    del new_types[name]  # Views and indexes may refer to the existing column.
                elif name in replaced_names:
                    database.execute(f"ALTER TABLE {table} DROP COLUMN {_quote_identifier(name)}")
                elif is_key and type_name.upper() == "INTEGER":
                    key = _quote_identifier(name)
            for name, type_name in new_types.items():
                database.execute(f"ALTER TABLE {table} ADD {_quote_identifier(name)} {type_name}")
            assignments = ", ".join(f"{_quote_identifier(name)} = ?" for name in columns)
            rows = zip(*(values.tolist() for values in (*columns.values(), ids)), strict=True)
            database.executemany(f"UPDATE {table} SET {assignments} WHERE {key} = ?", rows)
            database.execute(
                "UPDATE gpkg_contents SET last_change = strftime('%Y-%m-%dT%H:%M:%fZ', 'now') "
                "WHERE table_name = ?",
                [layer_name],
            )
            database.execute("COMMIT")
    except sqlite3.Error as error:
        raise ValueError(f"{error}: use another path") from error


def _quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
