import { cropSideUm, isPlace } from "../lib/findings.js";
import { constants, isBlinded } from "../lib/session.js";
import { counted, number } from "../lib/words.js";

const [GAP_PX, PADDING_PX, HEADING_PX] = [8, 12, 30];
const CAPTION_PX = 22;
// At this scale a nucleus is about six pixels across.
const PLACE_UM_PER_PX = 1.5;

/** Positions the headings, and a box for each finding, in the findings' order. */
export function layOut(review, widthPx, leastSidePx) {
  const innerPx = widthPx - 2 * PADDING_PX;
  const cellColumns = Math.max(2, Math.floor((innerPx + GAP_PX) / (leastSidePx + GAP_PX)));
  // A place is judged on its picture, so a larger place gets a larger picture.
  function columnsFor(finding) {
    if (!isPlace(finding)) return cellColumns;
    const sidePx = Math.min(cropSideUm(finding) / PLACE_UM_PER_PX, constants.max_crop_px);
    return Math.max(1, Math.floor(Math.min(cellColumns / 2, (innerPx + GAP_PX) / (sidePx + GAP_PX))));
  }
  const [boxes, headings] = [[], []];
  let top = 0;
  for (const section of sectionsOf(review)) {
    headings.push({ ...section, top });
    top += HEADING_PX;
    // A section's largest places come first, so a row's first finding sets its size.
    for (let first = 0; first < section.findings.length; ) {
      const columns = columnsFor(section.findings[first]);
      const side = Math.min(Math.floor((innerPx - (columns - 1) * GAP_PX) / columns), constants.max_crop_px);
      const row = { top, side, height: side + CAPTION_PX, headroom: first ? GAP_PX : 2 * HEADING_PX };
      section.findings.slice(first, first + columns).forEach((finding, column) => {
        boxes.push({ ...row, finding, position: first + column + 1, left: PADDING_PX + column * (side + GAP_PX) });
      });
      first += columns;
      top += row.height + GAP_PX;
    }
  }
  return { boxes, headings, heightPx: top + PADDING_PX };
}

function sectionsOf({ findings, analysis, isAssisted }) {
  const ofKind = (kind) => findings.filter((finding) => finding.kind === kind);
  const [cells, added] = ["cell", "added"].map(ofKind);
  if (!isAssisted) return [{ name: "added", findings: added, title: "Your cells", note: counted(added.length, "cell") }];
  const [stainedPlaces, otherPlaces] = [true, false].map((showsChromogen) => {
    const places = findings.filter((finding) => isPlace(finding) && finding.shows_chromogen === showsChromogen);
    return (
      places.length && {
        name: "places",
        findings: places,
        title: showsChromogen ? "Places to view, with brown or red" : "Places to view",
        note: "the machine could not read them, so view each",
      }
    );
  });
  const [above, below] = [true, false].map((isAbove) => cells.filter((cell) => cell.above_threshold === isAbove));
  const ranked = isBlinded()
    ? [{ name: "cells", findings: cells, title: "Cells to read", note: cells.length ? "" : "none" }, stainedPlaces]
    : [
        {
          name: "above",
          findings: above,
          title: "Above the threshold",
          note: analysis.ds_cells ? counted(analysis.ds_cells, cells[0]?.tile ? "tile" : "cell") : "none",
        },
        stainedPlaces,
        below.length && {
          name: "below",
          findings: below,
          title: `Threshold ${analysis.model.threshold.toFixed(3)}`,
          note: `the best ${number(below.length)} below it`,
        },
      ];
  return [
    ...ranked,
    otherPlaces,
    added.length && {
      name: "added",
      findings: added,
      title: added.some((each) => each.found_earlier) ? "From an earlier analysis, or added" : "Added by readers",
      note: counted(added.length, "cell"),
    },
  ].filter(Boolean);
}

/** The index of the box that is nearest in the row above (-1) or below (1), or the same index at an end. */
export function neighbour(boxes, index, direction) {
  const offCentre = (box) => Math.abs(box.left + box.side / 2 - boxes[index].left - boxes[index].side / 2);
  let at = index;
  while (boxes[at]?.top === boxes[index].top) at += direction;
  if (!boxes[at]) return index;
  while (boxes[at + direction]?.top === boxes[at].top && offCentre(boxes[at + direction]) < offCentre(boxes[at]))
    at += direction;
  return at;
}
