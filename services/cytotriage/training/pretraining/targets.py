"""Turns scenes into an input and a target for each of the four shipped networks."""

from functools import cache

import cv2
import numpy as np
from scipy.sparse import csr_array

from cytotriage.common.arrays import Floats, Rgb
from cytotriage.detection.geometry import (
    COARSE_PX,
    COUNTER_STRIDE_PX,
    CROP_PX,
    DYE_PATCH_PX,
    FINDER_SHRINK,
    FINDER_STRIDE_PX,
)
from cytotriage.detection.models import rays
from cytotriage.slides.simulator.cells import NUCLEUS, CellKind, SimulatedCell
from cytotriage.slides.simulator.shapes import SHAPE_MPP
from cytotriage.training.pretraining import degradations, scenes
from cytotriage.training.pretraining.scene_sources import SceneSources
from cytotriage.training.pretraining.scenes import Scene

_FINDER_SCENE_PX, _COUNTER_SCENE_PX = 160, 256
_NUCLEUS_SPREAD_PX, _SQUAMOUS_SPREAD_PX = 4.2, 6.0
_STEPS_PX = np.arange(0.5, CROP_PX * 0.75)
_STAIN_WEIGHTS, _OUTLINE_WEIGHT = (1, 0.4, 0.4, 0.2), 0.6
_LOOKALIKES = ("dab_tissue", "dab_tissue", "brown_nucleus", "stained_neutrophil", "mimic", "dirt", "unstained")
_DYED = {"pap", "reversed", "dyed"}
_EOSIN = np.array([0.09, 0.95, 0.29])
_LIGHT_GREEN = np.array([0.85, 0.3, 0.42])
# Real haematoxylin itself turns by about this much from pale to dense.
_OTHER_DYE_DEGREES, _MIN_DYE_DENSITY = 15, 0.12


def finder_example(sources: SceneSources, rng: np.random.Generator) -> tuple[Floats, Floats]:
    make = scenes.in_place_scene if sources.outlined and rng.random() < 0.2 else scenes.subject_scene
    scene = make(sources, rng, _FINDER_SCENE_PX, centred=False)
    stained = [cell for cell in scene.cells if cell.kind.has_brown or cell.kind.has_red]
    heat = _heat_map(scene, stained, FINDER_STRIDE_PX, _NUCLEUS_SPREAD_PX)
    return scene.colours.unmix(_shrunk(scene.pixels, FINDER_SHRINK)), heat


def counter_example(sources: SceneSources, rng: np.random.Generator) -> tuple[Floats, Floats]:
    scene = scenes.deposit_scene(sources, rng, _COUNTER_SCENE_PX)
    heat = _heat_map(scene, [cell for cell in scene.cells if cell.is_squamous], COUNTER_STRIDE_PX, _SQUAMOUS_SPREAD_PX)
    darkness = scene.colours.darkness(_shrunk(scene.pixels, FINDER_SHRINK))
    # Cytoplasm may be much paler or darker beside its nucleus than in these sets.
    return np.sign(darkness) * 0.5 * np.abs(darkness / 0.5) ** np.exp(rng.normal(-0.05, 0.15)), heat


def dye_example(sources: SceneSources, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Returns a patch, and as its target whether it holds another dye and the weight of that label."""
    side_px, choice = DYE_PATCH_PX * COARSE_PX, rng.random()
    if choice < 0.5:
        scene = scenes.deposit_scene(sources, rng, side_px, any_staining=True)
        scene = degradations.shaded(scene, rng, 0.1, 0.9) if rng.random() < 0.12 else scene  # a thin pen mark
    elif choice < 0.53:
        scene = scenes.subject_scene(sources, rng, side_px, centred=False, subject="dab_tissue")
    elif choice < 0.62 or not sources.fields:
        scene = _dyed_scene(sources, rng, side_px)
    else:
        surveyed = sources.fields.pick(rng)
        centre_um = surveyed.spot_um(rng) + complex(*rng.normal(0, 20, 2))
        scene = scenes.own_colours(scenes.SceneBuilder(sources, rng, side_px), surveyed, centre_um)
    scene = degradations.overprocessed(scene, rng) if rng.random() < 0.25 else scene
    pixels, target = _shrunk(scene.pixels, COARSE_PX), (0, 1)
    if scene.subject in _DYED:
        # A Pap field that is blue all over cannot be told from a counterstain, and must not be told by its camera.
        share = _off_hue_share(scene, pixels)
        target = (1, 1) if share > 0.08 else (0, int(share < 0.02))
    return scene.colours.unmix(pixels), np.array(target)


def cell_example(sources: SceneSources, rng: np.random.Generator) -> tuple[Floats, Floats]:
    return _along_rays(cell_scene(sources, rng))


def hard_cell_example(sources: SceneSources, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Returns a degraded example. Stained cells are degraded like the rest, except in ways that would hide them."""
    choice = rng.random()
    if sources.fields and choice < 0.35:
        scene = scenes.photograph_scene(sources, rng, CROP_PX)
    elif choice < 0.65:
        subject = _LOOKALIKES[rng.integers(len(_LOOKALIKES))]
        scene = scenes.subject_scene(sources, rng, CROP_PX, centred=True, subject=subject)
    else:
        scene = cell_scene(sources, rng)
    is_stained = bool(scene.cells) and (scene.cells[0].kind.has_red or scene.cells[0].kind.has_brown)
    if not is_stained and rng.random() < 0.45:
        scene = degradations.darkened(scene, rng) if rng.random() < 0.5 else degradations.shaded(scene, rng, 0.7, 1.8)
    elif scene.subject == "stained_neutrophil" and rng.random() < 0.5:
        scene = degradations.blurred(scene, rng)
    if rng.random() < 0.6:
        scene = degradations.overprocessed(scene, rng)
    if rng.random() < 0.2:
        scene = degradations.cut_off(scene, rng, keeps_middle=is_stained)
    return _along_rays(scene)


def _along_rays(scene: Scene) -> tuple[Floats, Floats]:
    samples = _ray_matrix() @ scene.colours.unmix(scene.pixels).reshape(-1, 3)
    return samples.reshape(rays.SAMPLED_RAYS, -1, 3), cell_target(scene)


def cell_scene(sources: SceneSources, rng: np.random.Generator) -> Scene:
    choice = rng.random()
    if sources.fields and choice < 0.19:
        return scenes.photograph_scene(sources, rng, CROP_PX)
    make = scenes.in_place_scene if sources.outlined and choice < 0.34 else scenes.subject_scene
    return make(sources, rng, CROP_PX, centred=True)


def cell_target(scene: Scene) -> Floats:
    if not scene.cells:
        middle = np.s_[CROP_PX // 2 - 10 : CROP_PX // 2 + 10]
        is_dyed = scene.subject in _DYED and _off_hue_share(scene, scene.pixels[middle, middle]) > 0.3
        brown = None if scene.subject == "dab" else 0  # real DAB might pass for p16
        return stain_target(dual=0, red=0, brown=brown, other_dye=is_dyed)
    kind = scene.cells[0].kind
    other_dye = None if scene.subject in {"pink_cell", "reversed", "red_blood_cell", "floater"} else 0
    # Only brown cytoplasm shows that p16 has worked. A brown nucleus has none, or too little to tell.
    brown = {"dab_tissue": 0, "brown_nucleus": None}.get(scene.subject, kind.has_brown)
    target = stain_target(dual=kind is CellKind.DUAL, red=kind.has_red, brown=brown, other_dye=other_dye)
    if kind.has_red or kind.has_brown:
        target[0, rays.STAIN_OUTPUTS :] = np.log(_outline_px(scene.cells[0], scene.mpp))
        target[1, rays.STAIN_OUTPUTS :] = _OUTLINE_WEIGHT / rays.OUTLINE_RAYS
    return target


def stain_target(*, dual: float, red: float | None, brown: float | None, other_dye: float | None) -> Floats:
    """Returns two rows: the cell network's wanted outputs, and their weights. None and the outline get no weight."""
    labels = dual, red, brown, other_dye
    weights = [0 if label is None else weight for label, weight in zip(labels, _STAIN_WEIGHTS, strict=True)]
    stains = np.array([[label or 0 for label in labels], weights], np.float32)
    return np.pad(stains, ((0, 0), (0, 2 * rays.OUTLINE_RAYS)))


def _outline_px(cell: SimulatedCell, mpp: float) -> Floats:
    """Returns the distances from the scene's middle along each ray: to the nucleus's edge, then to the cell's."""
    points_um = rays.OUTLINE_DIRECTIONS[:, None] * _STEPS_PX * mpp - cell.position_um
    points_px = points_um * np.exp(-1j * cell.turn_radians) / SHAPE_MPP + complex(*cell.shape.centre_px)
    maps = cv2.remap(
        cell.shape.maps, points_px.real.astype(np.float32), points_px.imag.astype(np.float32), cv2.INTER_NEAREST
    )
    return np.concatenate(
        [(inside * _STEPS_PX).max(axis=1) + 0.5 for inside in (maps[..., NUCLEUS] > 0.2, maps.sum(axis=2) > 0.1)]
    ).clip(2)


@cache
def _ray_matrix() -> csr_array:
    """Returns the cell network's first layer as a matrix, so that it runs once an example, not at every step."""
    indices, weights = rays.sampling()
    starts = np.arange(0, indices.size + 1, indices.shape[-1])
    return csr_array((weights.ravel(), indices.ravel(), starts), shape=(len(starts) - 1, CROP_PX**2))


def _dyed_scene(sources: SceneSources, rng: np.random.Generator, side_px: int) -> Scene:
    """Returns a scene of blue nuclei in pink or green cytoplasm, since the real fields include no H&E."""
    builder = scenes.SceneBuilder(sources, rng, side_px)
    if sources.fields and rng.random() < 0.7:
        builder.add_backdrop(builder.backdrop(sources.fields.pick(rng).field), max_own_colour=0)
    else:
        builder.add_neighbours(crowding=rng.uniform(0.5, 4), stained=0)
    amount = builder.density.sum(axis=2, keepdims=True).clip(0)
    in_cytoplasm = np.minimum(amount, rng.uniform(0.3, 0.9))
    dye = np.abs((_EOSIN if rng.random() < 0.8 else _LIGHT_GREEN) + rng.normal(0, 0.1, 3))
    builder.density *= 1 - np.float32(rng.uniform(0.6, 1)) * in_cytoplasm / (amount + 1e-6)
    builder.density += in_cytoplasm * dye * rng.uniform(0.6, 2)
    return builder.scan("dyed")


def _off_hue_share(scene: Scene, pixels: Rgb) -> float:
    density = cv2.blur(scene.colours.density(pixels), (3, 3))
    amount = np.linalg.norm(density, axis=2)
    is_stained = amount > _MIN_DYE_DENSITY
    is_other = density @ scene.colours.counterstain < amount * np.cos(np.radians(_OTHER_DYE_DEGREES))
    return float((is_stained & is_other).sum() / (is_stained.sum() + 30))


def _heat_map(scene: Scene, cells: list[SimulatedCell], stride_px: int, spread_px: float) -> Floats:
    centres = np.arange(0, len(scene.pixels), stride_px) + (stride_px - len(scene.pixels)) / 2
    nuclei_px = np.array([cell.position_um / scene.mpp for cell in cells], complex)
    distances_px = np.abs(centres[None, :, None] + 1j * centres[:, None, None] - nuclei_px)
    return np.asarray(np.exp(-(distances_px**2) / (2 * spread_px**2)).max(axis=2, initial=0, keepdims=True))


def _shrunk(pixels: Rgb, factor: int) -> Rgb:
    return cv2.resize(pixels, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
