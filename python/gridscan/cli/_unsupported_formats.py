"""Names of the formats that have no reader, so that they are not parsed as text."""

import re

_EXTENSIONS = {
    "a workbook": ".numbers",
    "an archive": ".tar .tgz .7z .rar",
    "a GIS file": ".shx .dbf .gdb",
    "a point cloud or mesh": ".e57 .stl .glb",
    "a database": ".sqlite .sqlite3 .duckdb .mdb .accdb",
    "a document": ".pdf .doc .docx .html .htm .xml .jsonl .ndjson",
    "an image": ".svg .heic .heif .psd .exr .jxl .dcm",
    "a binary data file": ".npz .h5 .hdf5 .h5ad .nc .fits .orc .avro .zarr .pkl .pickle"
    " .safetensors .rds .rdata .sav .dta .sas7bdat",
}
_DESCRIPTION_BY_EXTENSION = {
    extension: description
    for description, extensions in _EXTENSIONS.items()
    for extension in extensions.split()
}
_SIGNATURES = {
    rb"PK\x03\x04": "a ZIP archive, such as an .xlsx workbook",
    rb"\xd0\xcf\x11\xe0": "an Office document, such as an .xls workbook",
    rb"7z\xbc\xaf": "a 7-Zip archive",
    rb"Rar!\x1a": "a RAR archive",
    rb"%PDF-": "a PDF document",
    rb"\x89HDF": "an HDF5 file",
    rb"CDF[\x01\x02\x05]": "a NetCDF file",
    rb"MATLAB \d\.\d MAT-file": "a MATLAB file",
    rb"SIMPLE  =": "a FITS file",
    rb"SQLite format 3\x00": "an SQLite database",
    rb"Obj\x01": "an Avro file",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"\x00\x00\x27\x0a": "a shapefile",
    rb"ASTM-E57": "an E57 file",
}


def describe_unsupported_format(extension: str, first_bytes: bytes) -> str | None:
    """Name the format that `extension` or the signature identifies, if it has no reader."""
    if extension in _DESCRIPTION_BY_EXTENSION:
        return f"{_DESCRIPTION_BY_EXTENSION[extension]} ({extension})"
    return next((name for regex, name in _SIGNATURES.items() if re.match(regex, first_bytes)), None)
