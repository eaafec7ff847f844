"""Labelled training pictures: cells on real or drawn backgrounds, seen through a random scanner."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from cytotriage.common.arrays import Floats, Rgb
from cytotriage.detection.colours import SlideColours
from cytotriage.detection.geometry import MODEL_MPP
from cytotriage.slides.simulator import artefacts
from cytotriage.slides.simulator.cells import (
    CYTOPLASM,
    HAEMATOXYLIN,
    NUCLEUS,
    CellKind,
    SimulatedCell,
    nuclei_overlap,
    optical_density,
)
from cytotriage.slides.simulator.real_fields import Backdrop, Field
from cytotriage.slides.simulator.shapes import SHAPE_MPP, Shape
from cytotriage.slides.simulator.stains import Palette, random_palette, turned
from cytotriage.training.pretraining.optics import CameraResponse, scanned, through_lens
from cytotriage.training.pretraining.scene_sources import SceneSources, SurveyedField
from cytotriage.training.pretraining.subjects import SUBJECT_SHARES, SubjectMaker

_SUBJECTS, _SHARES = [*SUBJECT_SHARES], np.array([*SUBJECT_SHARES.values()]) / sum(SUBJECT_SHARES.values())
_IN_PLACE_KINDS = (CellKind.DUAL,) * 3 + (CellKind.RED_ONLY,) * 2 + (CellKind.BROWN_ONLY, CellKind.UNSTAINED)


@dataclass(frozen=True)
class Scene:
    subject: str
    pixels: Rgb
    colours: SlideColours
    mpp: float
    cells: Sequence[SimulatedCell]
    """The cells, placed from the middle, with the subject first. A photograph in its own colours has none."""


class SceneBuilder:
    """A square of optical densities that a scene is built up on."""

    def __init__(
        self, sources: SceneSources, rng: np.random.Generator, side_px: int, palette: Palette | None = None
    ) -> None:
        self.rng, self.side_px, self.palette = rng, side_px, palette or random_palette(rng)
        self.maker = SubjectMaker(sources.library, self.palette, rng)
        self.mpp = MODEL_MPP * float(np.exp(rng.uniform(-0.2, 0.2)))
        self.side_um = side_px * self.mpp
        self.cells: list[SimulatedCell] = []
        self.density: Floats = np.zeros((side_px, side_px, 3), np.float32)

    def add(self, cells: Sequence[SimulatedCell]) -> None:
        """Adds cells, except a stained one whose nucleus overlaps the subject's, which would falsify the label."""
        if self.cells:
            subject = self.cells[0]
            cells = [cell for cell in cells if cell.kind is CellKind.UNSTAINED or not nuclei_overlap(cell, subject)]
        self.cells += cells
        self.density += optical_density(cells, self.palette, mpp=self.mpp, side_px=self.side_px)

    def backdrop(self, field: Field, centre_um: complex | None = None) -> Backdrop:
        if centre_um is None:
            across, down = self.rng.uniform(0.12, 0.88, 2)
            centre_um = complex(across * field.size_um.real, down * field.size_um.imag)
        return Backdrop(field, centre_um, self.rng.uniform(0, 2 * np.pi), float(np.exp(self.rng.normal(-0.1, 0.2))))

    def add_backdrop(self, backdrop: Backdrop, *, max_own_colour: float, max_middle: float = np.inf) -> None:
        """Adds a re-stained field. Some of its own colour stays, so that a real camera is not taken for a dye."""
        own = backdrop.field.density(backdrop.centre_um, backdrop.turn_radians, self.mpp, self.side_px)
        own_share = max(0, self.rng.uniform(-1, 1)) * max_own_colour
        density = cv2.addWeighted(backdrop.restained(own, self.palette), 1 - own_share, own, 0.7 * own_share, 0)
        middle = np.s_[self.side_px // 2 - 12 : self.side_px // 2 + 12]
        self.density += density * np.float32(min(1, max_middle / max(density[middle, middle].mean(), 1e-3)))

    def add_neighbours(self, crowding: float, stained: float = 1.0) -> None:
        """Adds random cells. A `crowding` of 1 is a usual ThinPrep deposit; a `stained` of 1 stains a few percent."""
        rng, radius_um = self.rng, self.side_um / 2 + 20
        per_mm2 = {
            CellKind.UNSTAINED: 200 * crowding,
            CellKind.NEUTROPHIL: 2000 * rng.random() if rng.random() < 0.1 else 40,
            CellKind.DEBRIS: 15,
            CellKind.STAINED_NEUTROPHIL: 4,
            CellKind.RED_ONLY: 4 * stained,
            CellKind.BROWN_ONLY: 3 * stained,
            CellKind.DUAL: 2 * stained,
        }
        counts = rng.poisson(np.array([*per_mm2.values()]) * (2 * radius_um / 1000) ** 2)
        kinds = (kind for kind, count in zip(per_mm2, counts, strict=True) for _ in range(count))
        self.add([self.maker.cell(kind).moved(complex(*rng.uniform(-radius_um, radius_um, 2))) for kind in kinds])

    def add_artefact(self, *, may_be_opaque: bool) -> None:
        rng, choice = self.rng, self.rng.random()
        if choice < 0.7 or not may_be_opaque:
            artefact = artefacts.mucus(self.palette, rng)
        else:
            artefact = artefacts.pen_mark(rng) if choice < 0.87 else artefacts.bubble(rng)
        marked = np.argwhere(artefact.density[::4, ::4, 1] > 0.3 * artefact.density[::4, ::4, 1].max())
        y, x = 4 * marked[rng.integers(len(marked))] + rng.normal(0, 3, 2)
        zoom = artefact.side_um / len(artefact.density) / self.mpp
        affine = np.array([[zoom, 0, self.side_px / 2 - zoom * x], [0, zoom, self.side_px / 2 - zoom * y]])
        self.density += cv2.warpAffine(artefact.density, affine, (self.side_px, self.side_px))

    def scan(self, subject: str, counterstain: Floats | None = None) -> Scene:
        rng = self.rng
        is_dense_dab = subject == "brown_nucleus"  # which bends the most
        spread = rng.uniform(0.5, 2) if is_dense_dab else max(0, rng.uniform(-1, 1.2))
        response = CameraResponse.random(rng, spread)
        blur_um = rng.uniform(*((0, 0.6), (0.6, 1.9), (1.9, 4))[np.searchsorted((0.86, 0.98), rng.random())])
        light = through_lens(response.light(np.maximum(self.density, -0.01)), blur_um / self.mpp, rng)
        # What the survey would measure: close to the truth, and sometimes not.
        error_degrees = min(abs(rng.normal(0, 2.5 if rng.random() < 0.85 else 7)), 13)
        counterstain = self.palette.vectors[:, HAEMATOXYLIN] if counterstain is None else counterstain
        colours = SlideColours(
            tuple(np.array(self.palette.glass) * rng.normal(1, 0.01) * rng.normal(1, 0.004, 3)),
            tuple(turned(response.direction(counterstain), error_degrees, rng)),
        )
        pixels = scanned(cv2.transform(light, np.diag(self.palette.glass)), rng)
        return Scene(subject, pixels, colours, self.mpp, self.cells)


def subject_scene(
    sources: SceneSources, rng: np.random.Generator, side_px: int, *, centred: bool, subject: str = ""
) -> Scene:
    """Returns a scene with a drawn or cut-out subject, on a real field or among drawn cells."""
    builder, subject = SceneBuilder(sources, rng, side_px), subject or _SUBJECTS[rng.choice(len(_SUBJECTS), p=_SHARES)]
    cells = builder.maker.subject(subject)
    shift_um = _shift_um(builder, cells[0].shape, cells[0].turn_radians, centred=centred)
    builder.add([cell.moved(-shift_um) for cell in cells])
    if sources.fields and rng.random() < 0.45:
        surveyed = sources.fields.pick(rng)
        near_something_um = surveyed.spot_um(rng) + complex(*rng.normal(0, 15, 2))
        backdrop = builder.backdrop(surveyed.field, near_something_um if rng.random() < 0.7 else None)
        # Only Pap colours stay: real DAB or red beneath the subject would change its label.
        own_colour = (0.9 if rng.random() < 0.15 else 0.3) * (surveyed.field.stain == "pap")
        # The subject of a finder's scene lies anywhere, so its backdrop is never dimmed.
        max_middle = rng.uniform(0.15, 0.45) if centred else np.inf
        builder.add_backdrop(backdrop, max_own_colour=own_colour, max_middle=max_middle)
        builder.add_neighbours(crowding=0.1)
    else:
        builder.add_neighbours(crowding=_crowding(rng))
    if rng.random() < 0.1:
        # Ink hides what lies under it, and a label must be something that can be seen.
        builder.add_artefact(may_be_opaque=cells[0].kind is not CellKind.DUAL)
    return builder.scan(subject)


def in_place_scene(sources: SceneSources, rng: np.random.Generator, side_px: int, *, centred: bool) -> Scene:
    """Returns a scene of a real cell, stained where it lies in its field."""
    builder, field = SceneBuilder(sources, rng, side_px), sources.outlined.pick(rng).field
    options = [*field.outlined]
    weights = np.array([1.0 if cell.is_squamous else 3.0 for cell in options])
    chosen = options[rng.choice(len(options), p=weights / weights.sum())]
    outlined, kind = field.outlined[chosen], _IN_PLACE_KINDS[rng.integers(len(_IN_PLACE_KINDS))]
    shift_um = _shift_um(builder, outlined.shape, 0, centred=centred)
    backdrop = builder.backdrop(field, outlined.position_um + shift_um)
    # A Pap stain can leave a cell so dark that no chromogen would show on it.
    darkest = rng.uniform(0.25, 0.5) / (outlined.haematoxylin[CYTOPLASM] * builder.palette.counterstain + 0.01)
    backdrop = replace(backdrop, strength=min(backdrop.strength, darkest))
    builder.add([subject := backdrop.stained(chosen, kind, builder.maker)])
    builder.add_backdrop(backdrop, max_own_colour=0.2)
    if rng.random() < 0.3:
        kinds = (CellKind.BROWN_ONLY, CellKind.BROWN_ONLY, CellKind.DUAL, CellKind.RED_ONLY)
        others = [cell for cell in options if cell is not chosen and rng.random() < 0.6]
        near = [cell for cell in others if abs(cell.position_um - backdrop.centre_um) < builder.side_um]
        builder.add([backdrop.stained(cell, kinds[rng.integers(len(kinds))], builder.maker) for cell in near])
    elif kind is CellKind.RED_ONLY and rng.random() < 0.5:
        builder.add([builder.maker.brown_beside(subject, depth=rng.uniform(-1.3, 2))])
    builder.add_neighbours(crowding=0.05)
    return builder.scan(f"{kind}_in_place")


def photograph_scene(sources: SceneSources, rng: np.random.Generator, side_px: int) -> Scene:
    """Returns a spot of a real field in its own colours. No such field is a dual stain."""
    builder, surveyed = SceneBuilder(sources, rng, side_px), sources.fields.pick(rng)
    # A slide's counterstain is measured over many fields, and may suit this one badly.
    other_share = max(0, rng.uniform(-0.7, 1))
    counterstains = surveyed.counterstain, sources.fields.pick(rng).counterstain
    surveyed = replace(surveyed, counterstain=tuple(np.array([1 - other_share, other_share]) @ counterstains))
    off_spot_um = complex(*rng.normal(0, 1.2 if rng.random() < 0.7 else 4, 2))
    return own_colours(builder, surveyed, surveyed.spot_um(rng) + off_spot_um)


def own_colours(builder: SceneBuilder, surveyed: SurveyedField, centre_um: complex) -> Scene:
    """Returns a field in its own colours, varied as another laboratory's batch of the same stain might be."""
    rng, backdrop = builder.rng, builder.backdrop(surveyed.field, centre_um)
    mixing = (np.diag(np.exp(rng.normal(0, 0.07, 3))) + rng.normal(0, 0.025, (3, 3))) * np.exp(rng.normal(0, 0.25))
    own = surveyed.field.density(backdrop.centre_um, backdrop.turn_radians, builder.mpp, builder.side_px)
    builder.density += cv2.transform(own, mixing)
    counterstain = np.abs(mixing @ surveyed.counterstain)
    return builder.scan(surveyed.field.stain, counterstain / np.linalg.norm(counterstain))


def deposit_scene(
    sources: SceneSources, rng: np.random.Generator, side_px: int, *, any_staining: bool = False
) -> Scene:
    """Returns part of a deposit. Its `cells` include every squamous cell.

    With `any_staining` it may be of a control slide, on which many cells are stained, or have heavy background stain.
    """
    palette = random_palette(rng)
    if any_staining and rng.random() < 0.2:
        palette = replace(palette, background=rng.uniform(0, 0.25))
    builder = SceneBuilder(sources, rng, side_px, palette)
    is_real = sources.counted and rng.random() < 0.72
    for _ in range(rng.geometric(0.75) if is_real else 0):  # one on another is a thicker, more inflamed deposit
        backdrop = builder.backdrop(sources.counted.pick(rng).field)
        builder.cells += map(backdrop.unstained, backdrop.field.cells)
        builder.add_backdrop(backdrop, max_own_colour=0.25 if any_staining else 1)
    stained = rng.uniform(1, 25) if any_staining and rng.random() < 0.3 else 1
    builder.add_neighbours(crowding=0.03 if is_real else _crowding(rng), stained=stained)
    if not is_real and rng.random() < 0.4:
        at_um = complex(*rng.uniform(-0.4, 0.4, 2) * builder.side_um)
        builder.add([cell.moved(at_um) for cell in builder.maker.cluster([CellKind.UNSTAINED] * rng.integers(3, 13))])
    if rng.random() < (0.2 if any_staining else 0.07):
        builder.add_artefact(may_be_opaque=any_staining)
    return builder.scan("deposit")


def _crowding(rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(np.log(0.3), np.log(5))))


def _shift_um(builder: SceneBuilder, shape: Shape, turn_radians: float, *, centred: bool) -> complex:
    """Returns the offset from the nucleus to the scene's middle. The finder may mark any part of a large nucleus."""
    rng = builder.rng
    if not centred:
        return complex(*rng.uniform(-0.4, 0.4, 2) * builder.side_um)
    if rng.random() < 0.15 and len(inside := np.argwhere(shape.maps[..., NUCLEUS] > 0.3)):
        offset_px = complex(*inside[rng.integers(len(inside))][::-1]) - complex(*shape.centre_px)
        return complex(0.7 * offset_px * SHAPE_MPP * np.exp(1j * turn_radians))
    return complex(*rng.normal(0, 0.45 if rng.random() < 0.85 else 0.9, 2))
