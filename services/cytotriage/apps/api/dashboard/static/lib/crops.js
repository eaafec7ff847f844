import { isPlace } from "./places.js";

const CELL_SIDE_UM = 88;
const MAX_SIDE_UM = 2000;

/** A place's picture shows its whole circle, and the whole of a cell on its rim. */
export function cropSideUm(finding) {
  if (finding.tile) return Math.round(finding.tile.side_um);
  return isPlace(finding) ? Math.min(Math.round(finding.diameter_um) + CELL_SIDE_UM, MAX_SIDE_UM) : CELL_SIDE_UM;
}

export function cropUrl(finding, plane = finding.plane, side_um = cropSideUm(finding)) {
  const { x_px, y_px } = finding.tile ?? finding;
  const query = new URLSearchParams({ x_px, y_px, plane, side_um });
  return `/images/${finding.analysis_id}/crop.jpg?${query}`;
}
