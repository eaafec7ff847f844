"""Turns a layout into bands of pixels."""

from functools import lru_cache

import cv2
import numpy as np

from cytotriage.common.arrays import Rgb
from cytotriage.slides.simulator.cells import optical_density, transmittance
from cytotriage.slides.simulator.layout import CellGroup, DepositLayout, square_side_px
from cytotriage.slides.simulator.spec import SlideSpec

_BLUR_PER_DEFOCUS = 0.4
_SENSOR_NOISE = 1.5
_MOTTLE = 0.8  # grey levels; real glass is uneven over a few µm, which a lower level still shows
_GLASS_PX = 1024
_FINEST_DRAWING_MPP = 0.55  # coarser slides are drawn finer and shrunk, or they would alias


class Painter:
    def __init__(self, spec: SlideSpec, layout: DepositLayout) -> None:
        self._spec, self._layout, self._palette = spec, layout, spec.palette
        rng = np.random.default_rng(spec.seed)
        grain = rng.normal(0, _SENSOR_NOISE, (_GLASS_PX, _GLASS_PX, 3))
        grain += cv2.resize(rng.normal(0, _MOTTLE, (_GLASS_PX // 8,) * 2), (_GLASS_PX,) * 2)[..., None]
        self._glass = np.clip(grain + self._palette.glass + 0.5, 0, 255).astype(np.uint8)
        self._centres_y = np.array([at.imag for _, at in layout.groups])
        margin_um = 3 * (spec.blur_um + _BLUR_PER_DEFOCUS * (np.ptp(spec.planes_z_um) + 2))
        self._radii_px = np.array([(group.radius_um + margin_um) / spec.mpp for group, _ in layout.groups])
        self._sprite = lru_cache(maxsize=3200)(self._draw_sprite)

    def band(self, plane: int, y_px: int, height_px: int) -> Rgb:
        flaws, mpp = self._layout.flaws, self._spec.mpp
        margin_px = max((flaw.margin_px(mpp) for flaw in flaws), default=0)
        band = self._unspoiled_band(plane, y_px - margin_px, height_px + 2 * margin_px)
        for flaw in flaws:
            flaw.paint(band, y_px - margin_px, self._palette, mpp)
        return band[margin_px : margin_px + height_px]

    def _unspoiled_band(self, plane: int, y_px: int, height_px: int) -> Rgb:
        spec, layout = self._spec, self._layout
        glass = self._glass[(y_px + np.arange(height_px) + 97 * plane) % _GLASS_PX]
        band = np.empty((height_px, spec.side_px, 3), np.uint8)
        for x_px in range(0, spec.side_px, _GLASS_PX):
            band[:, x_px : x_px + _GLASS_PX] = glass[:, : spec.side_px - x_px]
        for index in np.flatnonzero(np.abs(self._centres_y - y_px - height_px / 2) < self._radii_px + height_px / 2):
            group, at = layout.groups[index]
            sprite = self._sprite(group, plane)
            _filter(band, sprite, int(at.real) - len(sprite) // 2, int(at.imag) - len(sprite) // 2 - y_px)
        for artefact, at in layout.artefacts:
            side_px = round(artefact.side_um / spec.mpp)
            top_px = int(at.imag) - side_px // 2 - y_px
            if -side_px < top_px < height_px:
                zoom = side_px / len(artefact.density)
                light = cv2.convertScaleAbs(transmittance(artefact.density, 0), alpha=255)
                affine = np.array([[zoom, 0, 0], [0, zoom, top_px]])
                strip = cv2.warpAffine(light, affine, (side_px, height_px), borderValue=(255, 255, 255))
                _filter(band, strip, int(at.real) - side_px // 2, 0)
        return band

    def _draw_sprite(self, group: CellGroup, plane: int) -> Rgb:
        """Draws the share of light that passes a group, 255 being all. The group's origin is the middle pixel."""
        spec = self._spec
        defocus_um = _BLUR_PER_DEFOCUS * (group.z_um - spec.planes_z_um[plane])
        blur_um = float(np.linalg.norm([spec.blur_um, defocus_um]))
        side_px = (
            square_side_px(spec.mpp) if group.backdrop else 2 * round((group.radius_um + 3 * blur_um) / spec.mpp) + 1
        )
        finer = 2 if spec.mpp > _FINEST_DRAWING_MPP else 1
        density = optical_density(group.cells, self._palette, mpp=spec.mpp / finer, side_px=side_px * finer)
        if group.backdrop:
            density = np.maximum(density + group.backdrop.density(self._palette, spec.mpp / finer, side_px * finer), 0)
        light = transmittance(density, blur_um / spec.mpp * finer)
        return cv2.convertScaleAbs(cv2.resize(light, (side_px, side_px), interpolation=cv2.INTER_AREA), alpha=255)


def _filter(band: Rgb, light: Rgb, x_px: int, y_px: int) -> None:
    """Passes the band's light through a sprite whose top left corner lies at x, y."""
    under = band[max(y_px, 0) : max(y_px + light.shape[0], 0), max(x_px, 0) : max(x_px + light.shape[1], 0)]
    if under.size:
        top, left = max(-y_px, 0), max(-x_px, 0)
        cv2.multiply(under, light[top : top + under.shape[0], left : left + under.shape[1]], under, 1 / 255)
