// The kinds of finding, and their pictures.

import { constants } from "./session.js";

/** Whether it is a place to view: a thick group or an unread area, which the machine could not read. */
export const isPlace = (finding) => finding?.kind === "group" || finding?.kind === "area";

/** A place's picture shows its whole circle, and the whole of a cell on its rim. */
export function cropSideUm(finding) {
  if (finding.tile) return Math.round(finding.tile.side_um);
  if (!isPlace(finding)) return constants.cell_side_um;
  return Math.min(Math.round(finding.diameter_um) + constants.cell_side_um, constants.max_crop_side_um);
}

/** A reading set's slide has an address of its own for each reading, which does not lead to its case. */
export const imagesPath = ({ analysis_id, reading_id }) => (reading_id ? `/readings/${reading_id}` : `/images/${analysis_id}`);

export function cropUrl(finding, plane = finding.plane, side_um = cropSideUm(finding)) {
  const { x_px, y_px } = finding.tile ?? finding;
  const query = new URLSearchParams({ x_px, y_px, plane, side_um });
  return `${imagesPath(finding)}/crop.jpg?${query}`;
}
