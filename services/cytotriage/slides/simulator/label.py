"""Draws a printed label, and a photograph of the glass that carries it."""

import hashlib
import textwrap
import unicodedata

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from cytotriage.common.arrays import Rgb
from cytotriage.slides.photographs import LABEL_SHARE_OF_GLASS
from cytotriage.slides.simulator.spec import SlideSpec
from cytotriage.slides.writers.ndpi import GLASS_WIDTH_UM

_GLASS_WIDTH_PX, _GLASS_HEIGHT_PX = 1200, 400
_WIDTH_PX, _HEIGHT_PX = _GLASS_HEIGHT_PX, round(LABEL_SHARE_OF_GLASS * _GLASS_WIDTH_PX)
_MARGIN_PX = 40
_TEXT_WIDTH_PX = _WIDTH_PX - 2 * _MARGIN_PX
_FROSTING, _PAPER, _INK = (172, 178, 184), (248, 247, 242), (28, 28, 32)
_GLASS, _DEPOSIT = (232, 233, 236), (204, 208, 226)


def draw_label(spec: SlideSpec) -> Rgb:
    picture = Image.new("RGB", (_WIDTH_PX, _HEIGHT_PX), _FROSTING)
    pen = ImageDraw.Draw(picture)
    pen.rounded_rectangle((14, 14, _WIDTH_PX - 15, _HEIGHT_PX - 15), 18, _PAPER)
    if spec.barcode:
        _print(pen, spec.barcode, top_px=32, size_px=54)
        _print_bars(pen, spec.barcode, top_px=102, bottom_px=176)
    for index, line in enumerate(textwrap.wrap(spec.label, 22, max_lines=3, placeholder="...")):
        _print(pen, line, top_px=(190 if spec.barcode else 110) + 35 * index, size_px=30)
    _print(pen, "p16/Ki-67   SIMULATED", top_px=306, size_px=20)
    return np.array(picture)


def draw_glass(spec: SlideSpec) -> Rgb:
    """Draws the whole glass on its side with the label at the left, as a NanoZoomer sees it."""
    glass = np.full((_GLASS_HEIGHT_PX, _GLASS_WIDTH_PX, 3), _GLASS, np.uint8)
    centre_px = (_HEIGHT_PX + _GLASS_WIDTH_PX) // 2, _GLASS_HEIGHT_PX // 2
    radius_px = round(spec.deposit_um / 2 / GLASS_WIDTH_UM * _GLASS_WIDTH_PX)
    cv2.circle(glass, centre_px, radius_px, _DEPOSIT, cv2.FILLED, cv2.LINE_AA)
    glass[:, :_HEIGHT_PX] = np.rot90(draw_label(spec))
    return glass


def _print(pen: ImageDraw.ImageDraw, text: str, top_px: int, size_px: int) -> None:
    """Prints a line, smaller if it would not fit. Accents are dropped, since Pillow's own font has none."""
    letters = unicodedata.normalize("NFKD", " ".join(text.split()))
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    shrink = max(1, ImageFont.load_default(size_px).getlength(plain) / _TEXT_WIDTH_PX)
    pen.text((_MARGIN_PX, top_px), plain, _INK, ImageFont.load_default(max(1, int(size_px / shrink))))


def _print_bars(pen: ImageDraw.ImageDraw, barcode: str, top_px: int, bottom_px: int) -> None:
    """Prints bars that differ from code to code, but that no scanner can read."""
    widths = 1 + np.frombuffer(hashlib.sha512(barcode.encode()).digest(), np.uint8) % 3
    edges_px = _MARGIN_PX + np.rint(_TEXT_WIDTH_PX * (widths.cumsum() - widths[0]) / widths[1:].sum())
    for left_px, right_px in edges_px.reshape(-1, 2).tolist():
        pen.rectangle((left_px, top_px, right_px - 1, bottom_px), _INK)
