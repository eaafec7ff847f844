"""Lays out a `ReportDocument` as a PDF, with ReportLab. The same arguments always give the same bytes."""

import io
import threading
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.resources import files
from typing import Any
from xml.sax.saxutils import escape

from reportlab import rl_config
from reportlab.lib import pagesizes
from reportlab.lib.colors import HexColor, black
from reportlab.lib.enums import TA_RIGHT
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.units import mm
from reportlab.pdfbase.pdfmetrics import registerFont
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import (
    BaseDocTemplate,
    CondPageBreak,
    Flowable,
    Frame,
    HRFlowable,
    Image,
    PageTemplate,
    Paragraph,
    Spacer,
    Table,
)

from cytotriage.v1.reports_pb2 import Letterhead, ReportDocument, ReportFact, ReportPicture, ReportSection

_FONTS = files("cytotriage.reports.case") / "fonts"
_REGULAR, _BOLD = (TTFont(name, str(_FONTS / f"{name}.ttf")) for name in ("NotoSans-Regular", "NotoSans-Bold"))
registerFont(_REGULAR)
registerFont(_BOLD)
rl_config.useA85 = 0  # it would make each picture a quarter larger
# Every document shares the two fonts, and ReportLab keeps a read position in each.
_BUILDING = threading.Lock()

_PAPERS = {"A4": pagesizes.A4, "letter": pagesizes.letter}
_MARGIN, _GAP, _LABEL_WIDTH = 18 * mm, 3 * mm, 42 * mm
_LOGO_BOX = 54 * mm, 18 * mm
_PICTURES_IN_A_ROW = 6
# The head of each page must leave room for the report. The details on the first page are never cut.
_MAX_IDENTIFIER_LENGTH = 120
_GREY, _RULE, _SHADE = HexColor("#4d4d4d"), HexColor("#a6a6a6"), HexColor("#f2f2f2")


def _style(size: float, font: TTFont = _REGULAR, **more: Any) -> ParagraphStyle:
    return ParagraphStyle("", fontName=font.fontName, fontSize=size, leading=1.33 * size, **more)


_BODY, _STRONG, _LABEL = _style(9.5), _style(9.5, _BOLD), _style(9.5, textColor=_GREY)
_CAPTION, _SMALL = _style(8, textColor=_GREY), _style(7, textColor=_GREY)
_TITLE, _CALL, _HEADING = _style(14, _BOLD), _style(17, _BOLD), _style(10.5, _BOLD)


def write_pdf(
    document: ReportDocument, picture_of: Callable[[ReportPicture], bytes | None], paper: str, warning: str = ""
) -> bytes:
    """`picture_of` returns a JPEG, or None if the slide is gone. `warning` is printed at the head of each page."""
    page_size = _PAPERS[paper]
    width = page_size[0] - 2 * _MARGIN
    jpegs = [[picture_of(each) for each in section.pictures] for section in document.sections]

    def story() -> Iterator[Flowable]:
        yield from _letterhead(document.letterhead, width)
        subtitle = _text(document.subtitle, _style(11, _BOLD, alignment=TA_RIGHT))
        yield _table([[_text(document.title, _TITLE), subtitle]], [0.7 * width, 0.3 * width], ("VALIGN", "BOTTOM"))
        yield HRFlowable(width=width, thickness=1.2, color=black)
        for section, pictures in zip(document.sections, jpegs, strict=True):
            yield from _section(section, pictures, width)

    def build(page_count: int) -> tuple[bytes, int]:
        head = _page_head(document, warning, width)
        height = page_size[1] - 2 * _MARGIN - head.wrap(width, page_size[1])[1]
        frame = Frame(_MARGIN, _MARGIN, width, height, 0, 0, 0, 0)
        footer = f"{document.subtitle} · Page {{}} of {page_count}"
        page = PageTemplate(frames=[frame], onPage=partial(_draw_page, head, _MARGIN + height + _GAP, footer))
        # The file's properties name no patient, and hold no time of their own.
        about = {"title": document.title, "author": document.letterhead.name, "creator": "cytotriage", "subject": ""}
        options: dict[str, Any] = {"invariant": True, "initialFontName": _REGULAR.fontName, "lang": "en", **about}
        template = BaseDocTemplate(content := io.BytesIO(), pagesize=page_size, pageTemplates=[page], **options)
        template.build(list(story()))
        return content.getvalue(), template.page

    with _BUILDING:
        pdf, page_count = build(1)
        return pdf if page_count == 1 else build(page_count)[0]


def _draw_page(head: Table, head_y: float, footer: str, canvas: Canvas, template: BaseDocTemplate) -> None:
    head.drawOn(canvas, _MARGIN, head_y)
    canvas.setFont(_REGULAR.fontName, 8)
    canvas.drawRightString(template.pagesize[0] - _MARGIN, _MARGIN - 2 * _GAP, footer.format(template.page))


def _page_head(document: ReportDocument, warning: str, width: float) -> Table:
    flat = map(_printable, document.identifiers)
    cut = (each if len(each) <= _MAX_IDENTIFIER_LENGTH else f"{each[:_MAX_IDENTIFIER_LENGTH]}…" for each in flat)
    rows: list[list[Any]] = [[_text(" · ".join(cut), _style(8.5, _BOLD))]]
    if warning:
        rows.append([_box([_text(warning, _HEADING)], width, 2)])
    return _table(rows, [width])


def _letterhead(letterhead: Letterhead, width: float) -> Iterator[Flowable]:
    if letterhead.name or letterhead.address or letterhead.logo:
        words = [_text(letterhead.name, _style(12, _BOLD)), _text(letterhead.address, _CAPTION)]
        logo = Image(io.BytesIO(letterhead.logo), *_LOGO_BOX, kind="proportional") if letterhead.logo else ""
        yield _table([[words, logo]], [width - _LOGO_BOX[0], _LOGO_BOX[0]], ("ALIGN", "RIGHT"))
        yield Spacer(0, _GAP)


def _section(section: ReportSection, jpegs: Sequence[bytes | None], width: float) -> Iterator[Flowable]:
    yield Spacer(0, _GAP)
    match section.kind:
        case "details":
            yield from _details(section, width)
        case "result":
            yield CondPageBreak(30 * mm)
            yield _result(section, width)
        case "notice":
            yield from (_text(each, _STRONG) for each in section.paragraphs)
        case "small_print":
            yield HRFlowable(width=width, thickness=0.4, color=_RULE, spaceAfter=3)
            yield _rows(section, [16 * mm, width - 16 * mm], _SMALL, _SMALL)
        case _:
            yield CondPageBreak((45 if jpegs else 20) * mm)  # a heading stays with what it heads
            yield _text(section.title, _HEADING)
            yield HRFlowable(width=width, thickness=0.4, color=_RULE, spaceAfter=3)
            if section.facts:
                yield _rows(section, [_LABEL_WIDTH, width - _LABEL_WIDTH], _LABEL, _BODY)
            for paragraph in section.paragraphs:
                yield from (_text(paragraph, _STRONG if section.kind == "amendment" else _BODY), Spacer(0, 2))
            if jpegs:
                yield _pictures(section, jpegs, width)


def _details(section: ReportSection, width: float) -> Iterator[Table]:
    """The patient's name comes first, and has a row to itself."""
    name, *others = map(_fact_cell, section.facts)
    yield _table([[name]], [width])
    yield _grid(others, 4, width)


def _result(section: ReportSection, width: float) -> Table:
    inner, weights = width - 2 * _GAP, [len(each.name) + 6 for each in section.facts]
    widths = [0.29 * inner, *(0.71 * inner * each / sum(weights) for each in weights)]
    line = _table([[_text(section.title, _CALL), *map(_fact_cell, section.facts)]], widths)
    return _box([line, *(_text(each, _STRONG) for each in section.paragraphs)], width, 1)


def _fact_cell(fact: ReportFact) -> list[Paragraph]:
    return [_text(fact.name, _CAPTION), _text(fact.value, _STRONG)]


def _rows(section: ReportSection, widths: Sequence[float], label: ParagraphStyle, value: ParagraphStyle) -> Table:
    return _table([[_text(each.name, label), _text(each.value, value)] for each in section.facts], widths)


def _pictures(section: ReportSection, jpegs: Sequence[bytes | None], width: float) -> Table:
    side = width / _PICTURES_IN_A_ROW - _GAP / 2
    cells = [
        [Image(io.BytesIO(jpeg), side, side), _text(picture.caption, _SMALL)]
        if jpeg
        else [_text("The picture is not available.", _CAPTION)]
        for picture, jpeg in zip(section.pictures, jpegs, strict=True)
    ]
    return _grid(cells, _PICTURES_IN_A_ROW, width)


def _grid(cells: Sequence[Any], in_a_row: int, width: float) -> Table:
    filled = [*cells, *[""] * (-len(cells) % in_a_row)]
    return _table([filled[at : at + in_a_row] for at in range(0, len(filled), in_a_row)], [width / in_a_row] * in_a_row)


def _box(content: Sequence[Flowable], width: float, line_width: float) -> Table:
    padding = [(f"{side}PADDING", _GAP) for side in ("LEFT", "RIGHT")] + [("TOPPADDING", 5), ("BOTTOMPADDING", 4)]
    return _table([[content]], [width], ("BOX", line_width, black), ("BACKGROUND", _SHADE), *padding)


def _table(rows: Sequence[list[Any]], widths: Sequence[float], *styles: tuple[Any, ...]) -> Table:
    """Makes a table whose styles apply to every cell. A row that is taller than a page goes on over the next."""
    usual = ("VALIGN", "TOP"), ("LEFTPADDING", 0), ("RIGHTPADDING", _GAP / 2), ("TOPPADDING", 0), ("BOTTOMPADDING", 3)
    commands: Any = [
        (name, (0, 0), (-1, -1), *values) for name, *values in (("FONT", _REGULAR.fontName), *usual, *styles)
    ]
    return Table(rows, widths, style=commands, splitInRow=1, hAlign="LEFT")


def _text(text: str, style: ParagraphStyle) -> Paragraph:
    """Makes a paragraph of plain text. It keeps line breaks, but no empty lines."""
    lines = (escape(_printable(line)) for line in text.splitlines() if line.strip())
    return Paragraph("<br/>".join(lines), style)


def _printable(text: str) -> str:
    """Spells out each character that the font lacks, such as U+5B50, so that none is lost in silence."""
    composed = " ".join(unicodedata.normalize("NFC", text).split())
    return "".join(char if ord(char) in _REGULAR.face.charToGlyph else f"U+{ord(char):04X}" for char in composed)
