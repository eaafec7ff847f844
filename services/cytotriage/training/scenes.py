"""Labelled training pictures: a subject among neighbours and artefacts, seen through a random scanner."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import simplejpeg

from cytotriage.detection.colours import SlideColours, measure_colours
from cytotriage.detection.geometry import MODEL_MPP, symmetry
from cytotriage.images import Floats
from cytotriage.slides.simulator import artefacts
from cytotriage.slides.simulator.cells import Cell, CellMaker, Kind, ShapeLibrary, nuclei_overlap, optical_density
from cytotriage.slides.simulator.real_cells import Photograph
from cytotriage.slides.simulator.shapes import SHAPE_MPP
from cytotriage.slides.simulator.stains import random_palette, turned
from cytotriage.training.optics import Response, scanned, through_lens
from cytotriage.training.subjects import SUBJECT_SHARES, SubjectMaker


@dataclass(frozen=True)
class Scene:
    subject: str
    jpeg: bytes
    colours: SlideColours
    kind: Kind | None
    """Of the cell in the middle; None for a Pap-stained photograph."""
    nuclei: Floats
    """A row for each epithelial nucleus: x_px, y_px, and whether its cell is stained."""

    def stains(self, way: int = 0) -> Floats:
        # A copy of the colours, so that their tables are not kept for each of the many scenes.
        colours = SlideColours(self.colours.glass, self.colours.counterstain)
        return colours.unmix(symmetry(simplejpeg.decode_jpeg(self.jpeg), way))


def make_scene(
    library: ShapeLibrary, photographs: Sequence[Photograph], rng: np.random.Generator, *, side_px: int, centred: bool
) -> Scene:
    """A centred scene is for the cell network. Any other is for the finder, and has all its nuclei labelled."""
    subject = str(rng.choice(list(SUBJECT_SHARES), p=list(SUBJECT_SHARES.values())))
    photograph = photographs[int(rng.integers(len(photographs)))] if centred and photographs else None
    if subject == "pap":
        if photograph:
            return _pap_scene(photograph, rng, side_px)
        subject = "neutrophil_clump"
    palette = random_palette(rng)
    maker = SubjectMaker(library, palette, rng, counterstain=float(np.exp(rng.normal(0, 0.3))))
    mpp = MODEL_MPP * float(np.exp(rng.uniform(-0.2, 0.2)))
    side_um = side_px * mpp
    off_centre_um = rng.normal(0, 0.5 if rng.random() < 0.8 else 1.1, 2)
    shift_um = complex(*(off_centre_um if centred else rng.uniform(-0.4, 0.4, 2) * side_um))
    cells = [cell.moved(shift_um) for cell in maker.subject(subject)]
    for neighbour in _neighbours(maker, side_um):
        # A stained nucleus on top of the subject's would make its label a lie.
        if not nuclei_overlap(neighbour, cells[0]) or neighbour.kind is Kind.UNSTAINED:
            cells.append(neighbour)
    density = optical_density(cells, palette, mpp=mpp, side_px=side_px)
    if rng.random() < 0.13:
        # Ink hides what lies under it, and a label must be something that can be seen.
        density += _artefact(maker, side_px, mpp, may_be_opaque=cells[0].kind is not Kind.DUAL)
    elif photograph and rng.random() < 0.12:
        density += _backdrop(photograph, palette.vectors[:, 0], rng, side_px)

    is_dense_dab = subject == "brown_nucleus"  # which bends the most
    response = Response.random(rng, spread=rng.uniform(0.5, 2) if is_dense_dab else max(0, rng.uniform(-1, 1.2)))
    blur_um = rng.uniform(0.6, 1.9) if rng.random() < 0.15 else rng.uniform(0, 0.6)
    light = through_lens(response.light(density), blur_um / mpp, rng) * np.array(palette.glass, np.float32)
    # What the survey would measure: close to the truth, and sometimes not.
    error_degrees = min(abs(rng.normal(0, 2.5 if rng.random() < 0.85 else 7)), 13)
    colours = SlideColours(
        tuple(np.array(palette.glass) * rng.normal(1, 0.01) * rng.normal(1, 0.004, 3)),
        tuple(turned(response.direction(palette.vectors[:, 0]), error_degrees, rng)),
    )
    centres = [(cell.position_um / mpp + (side_px - 1) / 2 * (1 + 1j), cell.kind) for cell in cells]
    nuclei = [(at.real, at.imag, kind is not Kind.UNSTAINED) for at, kind in centres if kind.is_epithelial]
    return Scene(subject, scanned(light, rng), colours, cells[0].kind, np.array(nuclei, np.float32).reshape(-1, 3))


def _neighbours(maker: CellMaker, side_um: float) -> list[Cell]:
    rng = maker.rng
    reach_um = side_um / 2 + 20
    area_mm2 = (2 * reach_um / 1000) ** 2
    crowding = float(np.exp(rng.uniform(np.log(0.3), np.log(5))))  # 1 is a usual ThinPrep deposit
    per_mm2 = {
        Kind.UNSTAINED: 200 * crowding,
        Kind.NEUTROPHIL: 2000 * rng.random() if rng.random() < 0.12 else 40,
        Kind.DEBRIS: 15,
        Kind.STAINED_NEUTROPHIL: 4,
        Kind.RED_ONLY: 4,
        Kind.BROWN_ONLY: 2,
        Kind.DUAL: 2,
    }
    return [
        maker.cell(kind).moved(complex(*rng.uniform(-reach_um, reach_um, 2)))
        for kind, rate in per_mm2.items()
        for _ in range(rng.poisson(rate * area_mm2))
    ]


def _artefact(maker: CellMaker, side_px: int, mpp: float, *, may_be_opaque: bool) -> Floats:
    rng, choice = maker.rng, maker.rng.random()
    if choice < 0.7 or not may_be_opaque:
        artefact = artefacts.mucus(maker.palette, rng)
    else:
        artefact = artefacts.pen_mark(rng) if choice < 0.87 else artefacts.bubble(rng)
    marked = np.argwhere(artefact.density[::4, ::4, 1] > 0.3 * artefact.density[..., 1].max())
    y, x = 4 * marked[rng.integers(len(marked))] + rng.normal(0, 3, 2)
    zoom = artefact.side_um / len(artefact.density) / mpp
    affine = np.array([[zoom, 0, side_px / 2 - zoom * x], [0, zoom, side_px / 2 - zoom * y]])
    return cv2.warpAffine(artefact.density, affine, (side_px, side_px))


def _photographed_density(photograph: Photograph, at_px: Floats, rng: np.random.Generator, side_px: int) -> Floats:
    zoom = SHAPE_MPP / MODEL_MPP * rng.uniform(0.7, 1.5)
    affine: Floats = cv2.getRotationMatrix2D(at_px.tolist(), rng.uniform(0, 360), zoom)
    affine[:, 2] += side_px / 2 - at_px
    pixels = cv2.warpAffine(photograph.pixels, affine, (side_px, side_px), borderMode=cv2.BORDER_REFLECT)
    return np.asarray(np.log10(255 / np.maximum(pixels, 2, dtype=np.float32)))


def _anywhere(photograph: Photograph, rng: np.random.Generator) -> Floats:
    return np.asarray(rng.uniform(0.15, 0.85, 2) * photograph.pixels.shape[1::-1])


def _backdrop(photograph: Photograph, counterstain: Floats, rng: np.random.Generator, side_px: int) -> Floats:
    """A real field, mostly re-stained. Without these, everything that a real lens took would be labelled negative."""
    density = _photographed_density(photograph, _anywhere(photograph, rng), rng, side_px)
    own_colour = rng.uniform(0, 0.6)
    mixing = own_colour * np.eye(3) + (1 - own_colour) * counterstain[:, None] / 3**0.5
    return cv2.transform(density, mixing * rng.uniform(0.2, 0.6))


def _pap_scene(photograph: Photograph, rng: np.random.Generator, side_px: int) -> Scene:
    at_px = _anywhere(photograph, rng)
    if photograph.nuclei_px and rng.random() < 0.7:
        at_px = rng.normal(photograph.nuclei_px[rng.integers(len(photograph.nuclei_px))], 2, 2)
    density = _photographed_density(photograph, at_px, rng, side_px) * np.float32(rng.uniform(0.6, 1.6))
    light = through_lens(Response.random(rng, spread=1.5).light(density), 0, rng) * 255
    colours = measure_colours([np.ascontiguousarray(photograph.pixels[::8, ::8])])
    return Scene("pap", scanned(light, rng), colours, None, np.empty((0, 3), np.float32))
