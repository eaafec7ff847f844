// Every marker is drawn on one canvas, in one path for each style.

import { isPlace } from "../lib/findings.js";

const CELL_RADIUS_UM = 11;
const LEAST_RADIUS_PX = 5;
const CROWD = 300;
// Close up, a ring is four short arcs, which leave the cell to be seen. Each runs between two shares of a turn.
const OPEN_RINGS_FROM_PX = 14;
const OPEN_RING = [0, 0.25, 0.5, 0.75].map((turn) => [turn - 0.035, turn + 0.035]);
// In drawing order.
const STYLES = {
  below: { colour: "--mark-below", width: 1 },
  rejected: { colour: "--mark-rejected", width: 1.25 },
  viewed: { colour: "--mark-group", width: 1 },
  place: { colour: "--mark-group", width: 2.5 },
  above: { colour: "--mark-above", width: 2.5 },
  unsure: { colour: "--mark-unsure", width: 2.5 },
  confirmed: { colour: "--mark-confirmed", width: 2.5 },
};

/** `view` gives the image's pixel at the canvas's corner (`x_px`, `y_px`), screen pixels to each (`zoom`), and its size. */
export function drawMarkers(canvas, review, view, isShown) {
  const [width, height] = [view.width, view.height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, view.width, view.height);
  if (!isShown) return;

  const byStyle = Object.fromEntries(Object.keys(STYLES).map((name) => [name, []]));
  for (const finding of review.findings) {
    const spot = spotOf(finding, review, view);
    const isInView =
      spot.x > -spot.radius &&
      spot.y > -spot.radius &&
      spot.x < view.width + spot.radius &&
      spot.y < view.height + spot.radius;
    if (isInView) byStyle[styleOf(finding, review.verdictOf(finding))].push(spot);
  }
  const colours = getComputedStyle(canvas);
  for (const [name, spots] of Object.entries(byStyle)) {
    context.strokeStyle = context.fillStyle = colours.getPropertyValue(STYLES[name].colour);
    context.lineWidth = STYLES[name].width;
    // Thousands of rings would hide the slide, and are slow to draw. A place always shows its size.
    const isDot = (spot) => spots.length > CROWD && !spot.isPlace;
    for (const { x, y } of spots.filter(isDot)) context.fillRect(x - 1, y - 1, 2, 2);
    const rings = spots.filter((spot) => !isDot(spot));
    strokeRings(context, rings);
  }
}

/** Moves an element over the current finding, so that stepping through the gallery redraws nothing. */
export function placeCursor(element, review, view) {
  if (!review.current) return;
  const { x, y, radius } = spotOf(review.current, review, view);
  const half = radius * (isPlace(review.current) ? 1 : 1.5) + 5;
  Object.assign(element.style, {
    translate: `${x - half}px ${y - half}px`,
    width: `${2 * half}px`,
    height: `${2 * half}px`,
  });
}

/** The smallest finding under the point, and of those the nearest. */
export function findingNear(review, view, point) {
  const spots = review.findings.map((finding) => {
    const spot = spotOf(finding, review, view);
    return { ...spot, finding, distance: Math.hypot(spot.x - point.x, spot.y - point.y) };
  });
  // In a place that fills the view, a click is the start of a zoom. Choosing the place would zoom out again.
  const fillsView = (spot) => spot.isPlace && 3 * spot.radius > Math.min(view.width, view.height);
  const hits = spots.filter((spot) => spot.distance < spot.radius + 4 && !fillsView(spot));
  return hits.sort((one, other) => one.radius - other.radius || one.distance - other.distance)[0]?.finding;
}

function strokeRings(context, spots) {
  context.beginPath();
  for (const spot of spots) {
    const isOpen = spot.radius > OPEN_RINGS_FROM_PX && !spot.isPlace;
    for (const [start, end] of isOpen ? OPEN_RING : [[0, 1]]) arc(context, spot.x, spot.y, spot.radius, start, end);
  }
  // A pale edge shows a dark ring on a dark cell.
  context.save();
  context.strokeStyle = "#ffffffb0";
  context.lineWidth += 1.5;
  context.stroke();
  context.restore();
  context.stroke();
}

function arc(context, x, y, radius, ...turns) {
  const [start, end] = turns.map((turn) => 2 * Math.PI * turn);
  context.moveTo(x + radius * Math.cos(start), y + radius * Math.sin(start));
  context.arc(x, y, radius, start, end);
}

function spotOf(finding, { analysis }, view) {
  const radiusUm = isPlace(finding) ? finding.diameter_um / 2 : CELL_RADIUS_UM;
  const radius = Math.max(LEAST_RADIUS_PX, (radiusUm / analysis.mpp) * view.zoom);
  const [x, y] = [(finding.x_px - view.x_px) * view.zoom, (finding.y_px - view.y_px) * view.zoom];
  return { x, y, radius, isPlace: isPlace(finding) };
}

function styleOf(finding, verdict) {
  if (verdict in STYLES) return verdict;
  if (isPlace(finding)) return "place";
  return finding.above_threshold || finding.score === undefined ? "above" : "below";
}
