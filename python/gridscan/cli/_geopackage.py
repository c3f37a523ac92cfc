"""Changes to a copy of an existing GeoPackage, which is an SQLite database."""

import os
import shutil
import sqlite3
from collections.abc import Container, Iterable
from contextlib import closing
from pathlib import Path


def copy_database(path: str, copy_path: Path) -> None:
    """Copy the GeoPackage `path`, unless it has a transaction that the copy would omit."""
    if any(os.path.exists(os.path.realpath(path) + suffix) for suffix in ("-wal", "-journal")):
        raise ValueError("it is open in another program: close it, or use another path")
    shutil.copyfile(path, copy_path)


def write_integer_column(
    path: Path,
    layer_name: str,
    column_name: str,
    value_id_pairs: Iterable[tuple[int, int]],
    replaced_names: Container[str],
) -> None:
    """Add or replace one column. GDAL would recreate the layer, without its metadata or indexes."""
    table, column = _quote_identifier(layer_name), _quote_identifier(column_name)
    try:
        with closing(sqlite3.connect(path, autocommit=True)) as database:
            # A user's triggers would record edits, and the R-tree triggers need GDAL's functions.
            database.setconfig(sqlite3.SQLITE_DBCONFIG_ENABLE_TRIGGER, False)
            database.execute("PRAGMA journal_mode = OFF")  # A copy needs no rollback.
            database.execute("BEGIN")
            has_column, key = False, "rowid"
            query = "SELECT name, type, pk FROM pragma_table_info(?)"
            for name, type_name, is_key in database.execute(query, [layer_name]).fetchall():
                if (name, type_name, is_key) == (column_name, "INTEGER", False):
                    has_column = True  # Views and indexes may refer to it.
                elif name in replaced_names:
                    database.execute(f"ALTER TABLE {table} DROP COLUMN {_quote_identifier(name)}")
                elif is_key and type_name.upper() == "INTEGER":
                    key = _quote_identifier(name)
            if not has_column:
                database.execute(f"ALTER TABLE {table} ADD COLUMN {column} INTEGER")
            database.executemany(f"UPDATE {table} SET {column} = ? WHERE {key} = ?", value_id_pairs)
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
