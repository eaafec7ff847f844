import { clamp } from "./dom.js";

const CELL_SIDE_UM = 88;

export function cropSideUm(finding) {
  if (finding.tile) return Math.round(finding.tile.side_um);
  return finding.kind === "group" ? Math.round(clamp(1.6 * finding.diameter_um, CELL_SIDE_UM, 2000)) : CELL_SIDE_UM;
}

export function cropUrl(finding, plane = finding.plane, side_um = cropSideUm(finding)) {
  const { x_px, y_px } = finding.tile ?? finding;
  const query = new URLSearchParams({ x_px, y_px, plane, side_um });
  return `/images/${finding.analysis_id}/crop.jpg?${query}`;
}
