"""Formulas without a computed value, which calamine cannot tell from empty cells or zeros."""

import io
import posixpath
import re
import zipfile
from typing import BinaryIO
from xml.etree import ElementTree

_WORKBOOK_PART, _RELATIONSHIPS_PART = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"


def find_uncomputed_formula(file: BinaryIO, sheet_name: str) -> str | None:
    """Return the address of the first such cell of an `.xlsx` or `.xlsm` sheet, if it has one."""
    if not zipfile.is_zipfile(file):
        return None
    with zipfile.ZipFile(file) as archive:
        if _WORKBOOK_PART not in archive.namelist():
            return None
        workbook = ElementTree.fromstring(archive.read(_WORKBOOK_PART))
        sheet_xml = archive.read(_get_sheet_part(archive, workbook, sheet_name))
    if not re.search(rb"f>", sheet_xml):  # Without a formula's end tag, skip the slow XML parser.
        return None
    # XlsxWriter saves 0 for each formula, and asks the application to compute them on loading.
    has_placeholders = any(
        settings.get("fullCalcOnLoad") in ("1", "true")
        for settings in workbook.iterfind("{*}calcPr")
    )
    for _, element in ElementTree.iterparse(io.BytesIO(sheet_xml)):
        if not element.tag.endswith("}row"):
            continue
        for cell in element.iterfind("{*}c[{*}f]"):
            value = cell.findtext("{*}v")
            is_text = cell.get("t") == "inlineStr" or (cell.get("t") == "str" and value is not None)
            if not is_text and (not value or (has_placeholders and value == "0")):
                return cell.get("r", "without an address")
        element.clear()
    return None


def _get_sheet_part(archive: zipfile.ZipFile, workbook: ElementTree.Element, name: str) -> str:
    """Return the path in `archive` of the sheet `name`. Paths are case-insensitive."""
    sheet = next(sheet for sheet in workbook.iterfind(".//{*}sheet") if sheet.get("name") == name)
    (sheet_id,) = (value for key, value in sheet.items() if key.endswith("}id"))
    relationships = ElementTree.fromstring(archive.read(_RELATIONSHIPS_PART))
    targets = {entry.get("Id"): entry.get("Target", "") for entry in relationships}
    path = posixpath.normpath(posixpath.join("/xl", targets[sheet_id])).lstrip("/")
    return {part.lower(): part for part in archive.namelist()}.get(path.lower(), path)
