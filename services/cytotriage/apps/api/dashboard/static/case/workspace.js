// One scan's gallery, beside its slide and its quality.

import { fill, h, pause } from "../lib/dom.js";
import { bindKeys } from "../lib/keys.js";
import { isPlace } from "../lib/findings.js";
import { modelStatus, qualityFacts } from "../lib/quality.js";
import { session } from "../lib/session.js";
import { stainExamples } from "../lib/staining.js";
import { button, toast } from "../lib/widgets.js";
import { counted, number } from "../lib/words.js";
import { addCell, galleryCommands, storing, viewerCommands } from "./commands.js";
import { Gallery } from "./gallery.js";
import { Viewer } from "./viewer.js";

const LONGEST_HEAD_START_MS = 1000;
const RETRY_MS = 3000;

/** Resolves once the gallery has its pictures and all its findings. */
export async function showWorkspace(container, review, signal) {
  const { analysis } = review;
  await review.load();
  if (signal.aborted) return;
  const viewer = new Viewer(review, { onAdd: (...place) => addCell(parts, ...place), signal });
  const onViewed = (place) => review.isEditable && storing(() => review.markViewed(place));
  const gallery = new Gallery(review, { onJump: () => viewer.jump(), onViewed, signal });
  const parts = { review, gallery, viewer };
  const [ofGallery, ofViewer] = [galleryCommands(parts), viewerCommands(parts)];
  bindKeys("Gallery", ofGallery, signal);
  bindKeys("Slide", ofViewer, signal);

  container.classList.toggle("unassisted", !review.isAssisted);
  fill(
    container,
    h(
      "section.gallery-pane",
      { "aria-label": "Cells" },
      h("div.toolbar", buttons(ofGallery), tally(review)),
      gallery.element,
    ),
    h(
      "section.slide-pane",
      { "aria-label": "Slide" },
      h("div.toolbar", buttons(ofViewer), planeChoice(review)),
      viewer.element,
      review.isAssisted &&
        h(
          "div.assurance",
          qualityFacts(analysis),
          stainExamples({ analysis }),
          modelStatus(analysis),
          h("p.notice", session.notice),
        ),
    ),
  );
  const first = review.isAssisted ? gallery : viewer;
  if (document.activeElement.contains(container)) first.element.focus({ preventScroll: true });

  await Promise.race([gallery.filled, pause(LONGEST_HEAD_START_MS)]);
  viewer.start();
  const tellOfChange = (hasChanged) => hasChanged && toast("The gallery now shows the verdicts that you gave elsewhere.");
  // A failure is ignored: the server refuses outdated changes, and signing loads the verdicts again.
  if (review.isEditable) addEventListener("focus", () => review.catchUp().then(tellOfChange, () => {}), { signal });
  while (!review.isComplete && !signal.aborted) await review.load({ all: true }).catch(() => pause(RETRY_MS));
}

// A click leaves the focus where it is, so the arrows and Enter go on working.
const keepFocus = (event) => event.preventDefault();

function buttons(commands) {
  return commands
    .filter((command) => command.label)
    .map(({ label, keys: [key], does, run }) =>
      button(label, () => run(key), {
        key: key.length === 1 && key,
        kind: "quiet",
        title: does,
        "aria-keyshortcuts": key,
        onmousedown: keepFocus,
      }),
    );
}

function tally(review) {
  const element = h("div.tally");
  const count = (verdict) =>
    review.count(verdict) > 0 && h("span", { "data-verdict": verdict }, `${number(review.count(verdict))} ${verdict}`);
  function show() {
    if (!review.isComplete) return fill(element, h("span.muted", "Loading the rest"));
    const unviewed = review.findings.filter((each) => isPlace(each) && !review.verdictOf(each)).length;
    const places =
      review.isEditable && unviewed > 0 && h("span.places", `${counted(unviewed, "place")} to view`, h("kbd", "g"));
    fill(element, ["confirmed", "unsure", "rejected"].map(count), places);
  }
  review.on(["findings", "verdicts"], show);
  show();
  return element;
}

function planeChoice(review) {
  const depths = review.analysis.slide.planes_z_um;
  if (depths.length < 2) return null;
  const [label, signed] = [h("output"), (um) => `${um > 0 ? "+" : ""}${Number(um.toFixed(1))} µm`];
  const oninput = () => review.setPlane(slider.valueAsNumber);
  const slider = h("input", {
    type: "range",
    max: depths.length - 1,
    "aria-label": "Focal plane",
    oninput,
    onpointerup: () => slider.blur(),
  });
  function show() {
    slider.value = review.plane;
    label.textContent = slider.ariaValueText = signed(depths[review.plane]);
  }
  review.on(["plane"], show);
  show();
  return h("div.planes", h("span.muted", "Focus"), slider, label);
}
