"""Limits on the sizes that a slide's header may state, and the check of its pixel size."""

import math

from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.slides.refusals import corrupt

MIN_MPP, MAX_MPP = 0.1, 1.0
MPP_TOLERANCE = 0.05
MAX_SIDE_PX = 1_000_000
MAX_SIDE_MM = 200
MAX_PLANES = 128
MAX_SEGMENTS = 16_000_000
MAX_SEGMENT_PIXELS = 1 << 25
MAX_SEGMENT_BYTES = 128 << 20
MAX_DIRECTORIES = 4096
MAX_DIRECTORY_ENTRIES = 512
MAX_METADATA_BYTES = 256 << 20
MAX_LABEL_PIXELS = 1 << 25

_MPP_FIX = "Give the scan's true pixel size in µm with --mpp."


def require_at_most(claimed: float, limit: int, what: str) -> None:
    if claimed > limit:
        message = f"The slide claims {claimed:,.0f} {what}; the limit is {limit:,}. Its header is probably damaged."
        raise RefusedError(Refusal.TOO_LARGE, f"{message} Copy or scan it again.")


def require_sane_size(width_px: int, height_px: int) -> None:
    if min(width_px, height_px) < 1:
        raise corrupt("an image in it has no pixels")
    require_at_most(max(width_px, height_px), MAX_SIDE_PX, "pixels on one side")


def usable_mpp(stated: tuple[float, float] | None) -> tuple[float, float] | None:
    """Returns the stated pixel size if it is positive and finite, so that it can be stored as JSON."""
    return stated if stated and all(0 < side < math.inf for side in stated) else None


def resolve_mpp(stated: tuple[float, float] | None, override: float | None, longest_side_px: int) -> float:
    """Returns the pixel size to use: the user's `override`, or else the mean of the file's (across, down)."""
    if override is not None:
        stated = (override, override)
    if stated is None:
        raise RefusedError(Refusal.MISSING_MPP, f"The file states no pixel size. {_MPP_FIX}")
    across, down = stated
    for side in stated:
        if not MIN_MPP * (1 - MPP_TOLERANCE) <= side <= MAX_MPP * (1 + MPP_TOLERANCE):
            whose = "The file's" if override is None else "The given"
            problem = f"{whose} pixel size, {side:.4g} µm, is outside {MIN_MPP:g} to {MAX_MPP:g} µm."
            raise RefusedError(Refusal.IMPLAUSIBLE_MPP, f"{problem} {_MPP_FIX}")
    if not math.isclose(across, down, rel_tol=MPP_TOLERANCE):
        problem = f"The file's pixels are not square ({across:.4g} by {down:.4g} µm)."
        raise RefusedError(Refusal.IMPLAUSIBLE_MPP, f"{problem} {_MPP_FIX}")
    mpp = (across + down) / 2
    require_at_most(longest_side_px * mpp / 1000, MAX_SIDE_MM, "mm on one side")
    return mpp
