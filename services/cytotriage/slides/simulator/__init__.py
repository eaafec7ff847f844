"""Writes simulated dual-stain slides, with their ground truth."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from cytotriage.common.errors import Refusal, RefusedError, require
from cytotriage.slides.simulator.cells import CellKind
from cytotriage.slides.simulator.flaws import Flaw
from cytotriage.slides.simulator.label import draw_glass, draw_label
from cytotriage.slides.simulator.layout import DepositLayout, lay_out
from cytotriage.slides.simulator.painter import Painter
from cytotriage.slides.simulator.real_cells import load_real_cells
from cytotriage.slides.simulator.real_fields import Field, load_real_fields
from cytotriage.slides.simulator.shapes import Shape
from cytotriage.slides.simulator.spec import SlideSpec
from cytotriage.slides.writers import write_ndpi, write_svs

__all__ = ["CellKind", "Flaw", "SlideSpec", "Truth", "TruthCell", "load_real_cells", "load_real_fields", "simulate"]


@dataclass(frozen=True)
class TruthCell:
    kind: CellKind
    x_px: float
    y_px: float
    z_um: float
    diameter_um: float
    nucleus_diameter_um: float
    in_cluster: bool


@dataclass(frozen=True)
class Truth:
    spec: SlideSpec
    squamous_cells: int
    stained_cells: list[TruthCell]
    format_version: int = 1

    @property
    def ds_cells(self) -> list[TruthCell]:
        return [cell for cell in self.stained_cells if cell.kind is CellKind.DUAL]


def simulate(
    path: Path | str,
    spec: SlideSpec = SlideSpec(),  # noqa: B008 (frozen)
    *,
    real_cells: Sequence[Shape] = (),
    real_fields: Sequence[Field] = (),
    progress: Callable[[float], None] | None = None,
) -> Truth:
    """Writes an `.ndpi` or `.svs` slide, and `<name>.truth.json` beside it.

    The cells are synthetic unless `real_cells` or `real_fields` is given.
    """
    path = Path(path)
    suffix, truth_path = path.suffix.lower(), path.with_name(f"{path.name}.truth.json")
    require(suffix in {".ndpi", ".svs"}, f"{path}: the name must end in .ndpi or .svs")
    if suffix == ".svs":
        require(spec.planes == 1, f"{path}: only NDPI is written with several focal planes. Name an .ndpi file.")
        require("|" not in spec.barcode, "an SVS barcode cannot hold a |, which separates its fields")
    if path.exists() and not truth_path.exists():
        raise RefusedError(Refusal.BAD_INPUT, f"{path} exists and is not a simulated slide, so it is not overwritten")
    layout = lay_out(spec, real_cells, real_fields)
    truth = _truth(spec, layout)
    path.parent.mkdir(parents=True, exist_ok=True)
    band, side_px = Painter(spec, layout).band, spec.side_px
    is_labelled = bool(spec.barcode or spec.label)
    if suffix == ".svs":
        write = partial(write_svs, barcode=spec.barcode, label=draw_label(spec) if is_labelled else None)
    else:
        write = partial(
            write_ndpi,
            planes_z_um=spec.planes_z_um,
            reference=spec.label,
            barcodes=[spec.barcode] if spec.barcode else [],
            macro=draw_glass(spec) if is_labelled else None,
        )
    write(path, band, width_px=side_px, height_px=side_px, mpp=spec.mpp, progress=progress)
    truth_path.write_text(json.dumps(asdict(truth)) + "\n", encoding="utf-8")
    return truth


def _truth(spec: SlideSpec, layout: DepositLayout) -> Truth:
    """Returns the ground truth of the cells whose nucleus lies inside the scan."""
    squamous_cells, stained_cells = 0, []
    for group, at in layout.groups:
        in_cluster = len(group.cells) > 1 and not group.backdrop
        for cell in group.cells:
            centre = at + (0.5 + 0.5j) + cell.position_um / spec.mpp
            if not (0 <= centre.real < spec.side_px and 0 <= centre.imag < spec.side_px):
                continue
            squamous_cells += cell.is_squamous
            if cell.kind.has_brown or cell.kind.has_red or cell.kind is CellKind.STAINED_NEUTROPHIL:
                measures = (
                    centre.real,
                    centre.imag,
                    group.z_um,
                    cell.shape.diameter_um,
                    cell.shape.nucleus_diameter_um,
                )
                x_px, y_px, z_um, diameter_um, nucleus_um = (round(float(value), 1) for value in measures)
                stained_cells.append(TruthCell(cell.kind, x_px, y_px, z_um, diameter_um, nucleus_um, in_cluster))
    return Truth(spec, squamous_cells, stained_cells)
