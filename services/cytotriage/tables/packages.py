"""Reads the parts of the zip archive that makes up an xlsx."""

import posixpath
import zipfile
from xml.etree import ElementTree

WORKBOOK = "xl/workbook.xml"
_SPELLINGS = {name.lower(): name for name in ("[Content_Types].xml", "xl/sharedStrings.xml")}


def parts_of(package: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """Returns the archive's files by their usual names. Bio-Rad's CFX writes `xl\\sharedstrings.xml`."""
    return {_usual_name(part.filename): part for part in package.infolist()}


def _usual_name(name: str) -> str:
    name = name.replace("\\", "/")
    return _SPELLINGS.get(name.lower(), name)


def hidden_lines(package: zipfile.ZipFile, title: str) -> set[int]:
    """Returns the rows of a sheet that a filter or a person has hidden."""
    line, hidden = 0, set()
    with package.open(_sheet_part(package, title)) as xml:
        for _, element in ElementTree.iterparse(xml):
            if element.tag.endswith("main}row"):
                line = int(element.get("r", line + 1))
                if element.get("hidden") in ("1", "true") or float(element.get("ht", 1)) == 0:
                    hidden.add(line)
                element.clear()
    return hidden


def _sheet_part(package: zipfile.ZipFile, title: str) -> zipfile.ZipInfo:
    parts = {name.lower(): part for name, part in parts_of(package).items()}
    book, relationships = (
        ElementTree.fromstring(package.read(parts[name])) for name in (WORKBOOK, "xl/_rels/workbook.xml.rels")
    )
    sheet = {each.get("name"): each for each in book.iterfind("{*}sheets/{*}sheet")}[title]
    (relationship_id,) = (value for name, value in sheet.items() if name.endswith("}id"))
    target = {relationship.get("Id"): relationship.attrib["Target"] for relationship in relationships}[relationship_id]
    return parts[posixpath.normpath(posixpath.join("/xl", target.replace("\\", "/"))).lstrip("/").lower()]
