"""Places the cells, real fields, artefacts and flaws of a simulated slide. This decides its ground truth."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, product

import numpy as np

from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.slides.simulator import artefacts
from cytotriage.slides.simulator.artefacts import Artefact
from cytotriage.slides.simulator.cells import CellKind, CellMaker, ShapeLibrary, SimulatedCell, random_direction
from cytotriage.slides.simulator.flaws import Flaw, PlacedFlaw
from cytotriage.slides.simulator.real_fields import Backdrop, Field, FieldCell, chromogen_grain
from cytotriage.slides.simulator.shapes import Shape
from cytotriage.slides.simulator.spec import SlideSpec

# Unstained cells are reused, which is what makes a full slide quick to draw. Every stained one is unique.
_UNSTAINED_VARIANTS = 1200
_STAINED_NEUTROPHIL_SHARE = 0.004
_OUT_OF_FOCUS_BLUR_UM = 4.0
_TRIES_FOR_A_PLACE = 1000
SQUARE_UM = 220.0
# Unstained squares are reused, which is what makes a slide quick to draw.
_UNSTAINED_SQUARE_VARIANTS = 200


@dataclass(frozen=True, eq=False)
class CellGroup:
    """Cells that are drawn together, and lie in one focal plane."""

    cells: Sequence[SimulatedCell]
    z_um: float
    backdrop: Backdrop | None = None
    """The square of a real field that the cells are part of."""

    @cached_property
    def radius_um(self) -> float:
        if self.backdrop:
            return SQUARE_UM / 2
        return max(abs(cell.position_um) + cell.shape.radius_um for cell in self.cells)

    @cached_property
    def epithelial_cells(self) -> int:
        return sum(cell.kind.is_epithelial for cell in self.cells)


@dataclass(frozen=True)
class DepositLayout:
    """Everything on a slide, with positions as x + iy in whole pixels."""

    groups: list[tuple[CellGroup, complex]]
    artefacts: list[tuple[Artefact, complex]]
    flaws: Sequence[PlacedFlaw] = ()


def lay_out(spec: SlideSpec, real_cells: Sequence[Shape], real_fields: Sequence[Field] = ()) -> DepositLayout:
    rng = np.random.default_rng(spec.seed)
    drawn = 0 if real_cells else min(600, spec.cell_count + spec.ds_cells + 8)
    library = replace(ShapeLibrary.build(rng, real_cells, drawn=drawn), grain=chromogen_grain(real_fields, rng))
    maker = CellMaker(library, spec.palette, rng)
    radius_px = spec.deposit_um / spec.mpp / 2
    centre = spec.side_px / 2 * (1 + 1j)
    if spec.clipped_fraction:
        centre = complex(radius_px * (1 - 2 * spec.clipped_fraction), centre.imag)

    def somewhere(margin_um: float = 0) -> complex:
        at = centre + max(radius_px - margin_um / spec.mpp, 0) * np.sqrt(rng.random()) * random_direction(rng)
        return complex(round(at.real), round(at.imag))

    blurred = [Flaw("blur", "side", spec.blurred_fraction, _OUT_OF_FOCUS_BLUR_UM)] if spec.blurred_fraction else []
    flaws = [PlacedFlaw(flaw, centre, radius_px, spec.seed + i) for i, flaw in enumerate([*spec.flaws, *blurred])]

    def suits_ds_cell(at: complex) -> bool:
        """Whether a dual-stained cell should lie here. Patches are laid over such cells afterwards."""
        return not spec.flaws or spec.flaws[0].shape == "patch" or bool(flaws[0].covers(np.array(at)))

    def place_of(group: CellGroup) -> complex:
        for _ in range(_TRIES_FOR_A_PLACE):
            if suits_ds_cell(at := somewhere(group.radius_um)) or group.cells[0].kind is not CellKind.DUAL:
                break
        return at

    def group(cells: Sequence[SimulatedCell]) -> CellGroup:
        return CellGroup(cells, rng.uniform(spec.planes_z_um[0] - 1, spec.planes_z_um[-1] + 1))

    if real_fields:
        squares = cover_deposit(spec, real_fields, maker, lambda offset: suits_ds_cell(centre + offset))
        as_group = {square: replace(group(square.cells), backdrop=square.backdrop) for square, _ in squares}
        fixed = [(as_group[square], complex(round(centre.real), round(centre.imag)) + at) for square, at in squares]
        groups = [group(cells) for cells in _decoys(spec, maker)]
    else:
        fixed, groups = [], [group(cells) for cells in chain(_stained(spec, maker), _decoys(spec, maker))]
        # Nearly all the unstained cells of a real slide are squamous. Photographed cells are used as they come.
        normal = replace(library, epithelial=real_cells or [each for each in library.epithelial if each.is_squamous])
        missing = spec.cell_count - sum(each.epithelial_cells for each in groups)
        groups += _background(spec, replace(maker, library=normal), group, missing)
    marks = [
        *(artefacts.mucus(spec.palette, rng) for _ in range(spec.count(spec.mucus, 12))),
        *(artefacts.pen_mark(rng) for _ in range(spec.count(spec.pen_marks, 2))),
        *(artefacts.bubble(rng) for _ in range(spec.count(spec.bubbles, 3))),
    ]
    placed = fixed + [(each, place_of(each)) for each in groups]
    ds_cells = [
        at + cell.position_um / spec.mpp for each, at in placed for cell in each.cells if cell.kind is CellKind.DUAL
    ]
    flaws = [flaw.over(ds_cells) for flaw in flaws]
    for flaw in flaws:
        placed = [(_restained(each, at, flaw, spec.mpp), at) for each, at in placed]
    return DepositLayout(placed, [(mark, somewhere(mark.side_um / 2)) for mark in marks], flaws)


def _restained(group: CellGroup, at: complex, flaw: PlacedFlaw, mpp: float) -> CellGroup:
    cells = [flaw.restained(cell, at + cell.position_um / mpp) for cell in group.cells]
    return group if cells == group.cells else replace(group, cells=cells)


def _background(
    spec: SlideSpec, maker: CellMaker, group: Callable[[Sequence[SimulatedCell]], CellGroup], missing: int
) -> list[CellGroup]:
    """Returns `missing` unstained cells, and the neutrophils and bare nuclei."""
    rng, groups = maker.rng, []

    def variants(count: int, make: Callable[[], list[SimulatedCell]]) -> list[CellGroup]:
        return [group(make()) for _ in range(min(count, spec.cell_count))]

    singles = variants(_UNSTAINED_VARIANTS, lambda: [maker.cell(CellKind.UNSTAINED)])
    clusters = variants(_UNSTAINED_VARIANTS // 20, lambda: maker.cluster([CellKind.UNSTAINED] * rng.integers(3, 13)))
    cluster_share = 0.04 if spec.preparation == "surepath" else 0.02
    while missing > 0:
        options = clusters if missing > 12 and rng.random() < cluster_share else singles
        groups.append(options[rng.integers(len(options))])
        missing -= groups[-1].epithelial_cells
    neutrophils = round(spec.cell_count * spec.neutrophils_per_cell)
    for kind, count in ((CellKind.NEUTROPHIL, neutrophils), (CellKind.DEBRIS, spec.cell_count // 100)):
        options = [group([maker.cell(kind)]) for _ in range(100)]
        groups += [options[index] for index in rng.integers(len(options), size=count)]
    groups += [
        group([maker.cell(CellKind.STAINED_NEUTROPHIL)]) for _ in range(round(neutrophils * _STAINED_NEUTROPHIL_SHARE))
    ]
    return groups


def _stained(spec: SlideSpec, maker: CellMaker) -> Iterator[list[SimulatedCell]]:
    rng = maker.rng
    each_single_stain = round(spec.cell_count * spec.single_stain_fraction / 2)
    for kind, count, clustered_share, companion in (
        (CellKind.DUAL, spec.ds_cells, spec.clustered_ds_fraction, CellKind.BROWN_ONLY),
        (CellKind.BROWN_ONLY, each_single_stain, 0.1, CellKind.UNSTAINED),
        (CellKind.RED_ONLY, each_single_stain, 0.1, CellKind.UNSTAINED),
    ):
        clustered = round(count * clustered_share)
        while clustered > 1:
            size = min(clustered, int(rng.integers(2, 8)))
            cluster = maker.cluster([kind] * size + [companion] * rng.integers(0, 4))
            placed = sum(cell.kind is kind for cell in cluster)
            clustered, count = clustered - placed, count - placed
            yield cluster
        precipitated = round(count * spec.precipitate) if kind is CellKind.BROWN_ONLY else 0
        yield from (maker.under_precipitate() for _ in range(precipitated))
        yield from ([maker.cell(kind)] for _ in range(count - precipitated))


def _decoys(spec: SlideSpec, maker: CellMaker) -> Iterator[list[SimulatedCell]]:
    yield from (maker.mimic(depth=maker.rng.uniform(-2, 1.5)) for _ in range(spec.count(spec.mimic_pairs, 10)))
    yield from (maker.pile(CellKind.BROWN_ONLY) for _ in range(spec.count(spec.thick_groups, 1)))


@dataclass(frozen=True, eq=False)
class Square:
    backdrop: Backdrop
    cells: Sequence[SimulatedCell]


def square_side_px(mpp: float) -> int:
    return round(SQUARE_UM / mpp) | 1


def cover_deposit(
    spec: SlideSpec, fields: Sequence[Field], maker: CellMaker, suits_ds_cell: Callable[[complex], bool]
) -> list[tuple[Square, complex]]:
    """Tiles the deposit with real fields. Places, here and for `suits_ds_cell`, are pixels from its centre."""
    if spec.cells is not None:
        raise RefusedError(Refusal.BAD_INPUT, "Real fields decide how many cells there are. Give a diameter instead.")
    rng, side_px = maker.rng, square_side_px(spec.mpp)
    # The radius keeps the squares' corners inside the deposit. As a whole number, it gives no long straight edge.
    radius_squares = int(spec.deposit_um / SQUARE_UM / 2 - 0.71)
    steps = range(-radius_squares, radius_squares + 1)
    places = [complex(x, y) * side_px for x, y in product(steps, steps) if abs(complex(x, y)) <= radius_squares]
    usable = [field for field in fields if field.is_counted and field.cells]
    if not usable:
        raise RefusedError(Refusal.BAD_INPUT, "None of the real fields has all its squamous cells labelled")
    variants = [
        _square(usable[index], {}, maker) for index in rng.integers(len(usable), size=_UNSTAINED_SQUARE_VARIANTS)
    ]
    squares = [variants[index] for index in rng.integers(len(variants), size=len(places))]

    stainable = [(index, cell) for index, square in enumerate(squares) for cell in _stainable(square.backdrop)]
    each_single_stain = round(sum(len(square.cells) for square in squares) * spec.single_stain_fraction / 2)
    kinds = [CellKind.DUAL] * spec.ds_cells + [CellKind.BROWN_ONLY, CellKind.RED_ONLY] * each_single_stain
    if len(kinds) > len(stainable):
        cause = (
            f"{len(kinds):,} cells are to be stained, but the real fields on this deposit outline {len(stainable):,}"
        )
        raise RefusedError(Refusal.BAD_INPUT, f"{cause}. Ask for fewer, or for a larger deposit.")
    # Small cells are few in these fields, and are those that matter most.
    weights = np.array([1.0 if cell.is_squamous else 4.0 for _, cell in stainable])
    drawn = np.argsort(rng.exponential(1 / weights)).tolist()  # a weighted draw without replacement
    suited = [suits_ds_cell(place) for place in places]
    duals = sorted(drawn, key=lambda each: not suited[stainable[each][0]])[: spec.ds_cells]
    chosen = [*dict.fromkeys(duals + drawn)][: len(kinds)]
    kinds_by_square: dict[int, dict[FieldCell, CellKind]] = {}
    for (index, cell), kind in zip((stainable[each] for each in chosen), kinds, strict=True):
        kinds_by_square.setdefault(index, {})[cell] = kind
    for index, stains in kinds_by_square.items():
        squares[index] = _square(squares[index].backdrop.field, stains, maker)
    return [*zip(squares, places, strict=True)]


def _square(field: Field, kinds: dict[FieldCell, CellKind], maker: CellMaker) -> Square:
    backdrop = Backdrop(field, field.size_um / 2, int(maker.rng.integers(4)) * np.pi / 2)
    cells = [
        backdrop.stained(cell, kinds[cell], maker) if cell in kinds else backdrop.unstained(cell)
        for cell in field.cells
        if _is_inside(cell.position_um - backdrop.centre_um)
    ]
    return Square(backdrop, cells)


def _stainable(backdrop: Backdrop) -> list[FieldCell]:
    return [cell for cell in backdrop.field.outlined if all(map(_is_inside, cell.outline_um - backdrop.centre_um))]


def _is_inside(offset_um: complex) -> bool:
    return max(abs(offset_um.real), abs(offset_um.imag)) < SQUARE_UM / 2
