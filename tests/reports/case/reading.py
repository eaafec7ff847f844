"""Reads a PDF back with PDFium, which shares no code with the library that wrote it."""

import pypdfium2
from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE


def pages(pdf):
    """The text of each page, with single spaces."""
    return [" ".join(page.get_textpage().get_text_range().split()) for page in pypdfium2.PdfDocument(pdf)]


def text(pdf):
    return " ".join(pages(pdf))


def images(pdf):
    found = (each for page in pypdfium2.PdfDocument(pdf) for each in page.get_objects([FPDF_PAGEOBJ_IMAGE]))
    return [bytes(each.get_data()) for each in found]


def rendered(pdf):
    """Each page as an array of RGB, at a pixel to the point."""
    return [page.render(rev_byteorder=True).to_numpy()[..., :3].copy() for page in pypdfium2.PdfDocument(pdf)]
