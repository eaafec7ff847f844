// What a reader can do to a scan. The keys, the buttons and the help are all made from these.

import { isPlace } from "../lib/findings.js";
import { toast } from "../lib/widgets.js";
import { counted } from "../lib/words.js";

const ARROWS = ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown"];
// At this scale a nucleus is about five pixels across.
const COARSEST_ADDING_UM_PER_PX = 2;
const NUCLEUS_DIAMETER_UM = 8;
// A second press within this time is a slip: nobody has looked at the new screen of cells.
const SHORTEST_LOOK_MS = 600;

/** Runs a change of verdicts, and tells the reader if the browser could not store it. */
export function storing(change) {
  try {
    change();
  } catch (error) {
    if (!(error instanceof DOMException)) throw error;
    toast("The verdict was not recorded: this browser's storage is full or switched off.");
  }
}

export function addCell({ review, gallery, viewer }, x_px, y_px, umPerScreenPx) {
  const { width_px, height_px } = review.analysis.slide;
  if (umPerScreenPx > COARSEST_ADDING_UM_PER_PX) return toast("Zoom in until the nucleus can be seen.");
  if (x_px < 0 || y_px < 0 || x_px >= width_px || y_px >= height_px) return toast("That point is outside the scan.");
  const apartUm = (cell) => Math.hypot(cell.x_px - x_px, cell.y_px - y_px) * review.analysis.mpp;
  const confirmed = review.findings.filter((each) => !isPlace(each) && review.verdictOf(each) === "confirmed");
  if (confirmed.some((cell) => apartUm(cell) < NUCLEUS_DIAMETER_UM)) return toast("That cell is confirmed already.");
  storing(() => review.add(x_px, y_px));
  viewer.aim(false);
  gallery.element.focus();
}

export function galleryCommands({ review, gallery, viewer }) {
  function judge(verdict) {
    const { current, index } = review;
    if (!current) return;
    if (!gallery.isSeen(current)) {
      review.select(current);
      return toast("No verdict yet: its picture was not in view.");
    }
    review.judge([current], verdict);
    if (verdict) review.select(review.findings[index + 1]);
  }

  let rejectedAt = -Infinity;
  function rejectSeen() {
    if (performance.now() - rejectedAt < SHORTEST_LOOK_MS) return;
    const seen = review.findings.filter(
      (each) => each.kind === "cell" && !review.verdictOf(each) && gallery.isSeen(each),
    );
    if (!seen.length) return toast("No cell in view lacks a verdict.");
    review.judge(seen, "rejected");
    rejectedAt = performance.now();
    toast(`${counted(seen.length, "cell")} rejected. Z takes it back.`);
    review.select(seen.at(-1));
    const next = review.nextUndecided();
    if (!next) return;
    review.select(next);
    gallery.scrollToCurrentRow();
  }

  function nextPlace() {
    const place = review.nextUndecided(isPlace);
    if (!place && !review.isComplete) return toast("The rest of the gallery is still loading.");
    if (!place)
      return toast(review.findings.some(isPlace) ? "Every place has been viewed." : "This scan has no place to view.");
    review.select(place);
    viewer.jump();
  }

  const move = (key) => {
    gallery.element.focus();
    gallery.move(key);
  };
  const verdict = (key, label, does, value) => ({ keys: [key], label, does, run: () => storing(() => judge(value)) });
  return [
    { keys: ARROWS, does: "Move", repeats: true, run: move },
    { keys: ["PageUp", "PageDown"], does: "Move by a screen", repeats: true, run: move },
    { keys: ["Home", "End"], does: "First, last", run: move },
    ...(review.isEditable
      ? [
          verdict("c", "Confirm", "Confirm: dual-stained", "confirmed"),
          verdict("x", "Reject", "Reject", "rejected"),
          verdict("u", "Unsure", "Unsure", "unsure"),
          verdict("Delete", "Clear", "Clear the verdict, or remove an added cell", ""),
          review.isAssisted && {
            keys: ["r"],
            label: "Reject rest",
            does: "Reject the cells in view that have no verdict",
            run: () => storing(rejectSeen),
          },
          {
            keys: ["z", "Ctrl+z"],
            label: "Undo",
            does: "Undo",
            run: () => storing(() => review.undo() || toast("Nothing to undo.")),
          },
        ]
      : []),
    review.isAssisted && { keys: ["g"], does: "Next thick group or unread area to view", run: nextPlace },
  ].filter(Boolean);
}

export function viewerCommands({ review, gallery, viewer }) {
  const aim = () => {
    viewer.aim(!viewer.isAiming);
    viewer.element.focus();
  };
  const leave = () => {
    viewer.aim(false);
    gallery.element.focus();
  };
  const stepField = (key) => viewer.stepField(key === "f" ? 1 : -1) || toast("There is no further field.");
  const stepPlane = (key) => review.setPlane(review.plane + (key === "]" || key === "." ? 1 : -1));
  return [
    { keys: ["j", "Enter"], label: "Cell", does: "Jump to the cell, and follow the gallery", run: () => viewer.jump() },
    { keys: ["w"], label: "Whole", does: "Whole slide", run: () => viewer.showWhole() },
    !review.isAssisted && { keys: ["f", "b"], label: "Next field", does: "Next field, or back", run: stepField },
    { keys: ["+", "-"], does: "Zoom", repeats: true, run: (key) => viewer.zoom(key === "-" ? 0.5 : 2) },
    { keys: ["="], repeats: true, run: () => viewer.zoom(2) },
    { keys: ["[", "]", ",", "."], does: "Focal plane", run: stepPlane },
    { keys: ["m"], label: "Markers", does: "Hide or show the markers", run: () => viewer.toggleMarkers() },
    { keys: ["v"], does: "Pan with the arrows", run: () => viewer.element.focus() },
    { keys: ARROWS, repeats: true, when: () => viewer.hasFocus, run: (key) => viewer.pan(key) },
    review.isEditable && { keys: ["a"], label: "Add cell", does: "Add a missed cell; Enter places it", run: aim },
    { keys: ["Enter"], when: () => viewer.isAiming, run: () => viewer.addCell() },
    { keys: ["Escape"], does: "Back to the gallery", run: leave },
  ].filter(Boolean);
}
