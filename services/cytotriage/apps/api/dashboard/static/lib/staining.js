// The evidence that the stains have worked: a slide's own cells, and its run's control. Every page uses the same words.

import { cropUrl } from "./findings.js";
import { h } from "./dom.js";
import { isBlinded } from "./session.js";
import { counted, sentence } from "./words.js";

const STATUSES = {
  passed: ["good", "Passed"],
  failed: ["danger", "Failed"],
  analysing: ["warning", "Being analysed"],
  awaited: ["warning", "No result yet"],
};

// Closer than in the gallery, so that a nucleus shows its colour in a small picture.
const EXAMPLE_SIDE_UM = 48;

export const runPath = (runId) => `/staining/${runId}`;
export const controlBadge = (status) => h(`span.badge.${STATUSES[status][0]}`, STATUSES[status][1]);

/** `run` is absent for a scan that has none. */
export function runCard(run) {
  if (!run) return h("p.muted", "No staining run, and so no control slide, is recorded.");
  const lot = run.reagent_lot ? ["lot ", h("bdi", run.reagent_lot)] : "no lot given";
  return h(
    "div.staining-run",
    h("p", h("b", "Control "), controlBadge(run.status), " Run ", h("bdi", run.name), ", ", lot),
    run.controls.map(controlFindings),
  );
}

export function controlFindings({ status, faults, ds_cells, cells }) {
  const passed = status === "passed" && `${counted(ds_cells, "dual-stained cell")} on a clean background`;
  const words = passed || faults.join("; ");
  const pictures = cells.map((cell) => h("img", { src: cropUrl(cell), alt: "A cell of the control slide" }));
  return words && h("div.control", h("div.control-cells", pictures), h("p", sentence(words)));
}

/** Shows the cells that the machine used to verify each stain. `scanName` tells a case's scans apart. */
export function stainExamples({ analysis, images_removed_at }, scanName) {
  if (!analysis || isBlinded() || analysis.faults.some((fault) => fault.reason === "not_dual_stain")) return null;
  function stain(name, sign, count, cells) {
    const absence =
      (!count && h("b.needed", "No cell verifies this stain.")) ||
      (images_removed_at && "The pictures are no longer kept.") ||
      (!cells.length && "Analyse the scan again to see its cells.");
    const picture = (cell) =>
      h("img", {
        fetchpriority: "low", // the gallery comes first
        src: cropUrl(cell, cell.plane, EXAMPLE_SIDE_UM),
        alt: `A cell taken to have ${sign}`,
      });
    return h(
      "div.stain",
      h("div.stain-cells", !absence && cells.map(picture)),
      h("p", h("b", `${name}: `), absence || `Check for ${sign}.`),
    );
  }
  return h(
    "div.stain-examples",
    h("p", h("b", `Cells that verify the stains${scanName ? ` of ${scanName}` : ""}.`), " A negative relies on them."),
    stain("Brown", "brown cytoplasm", analysis.qc.brown_cells, analysis.brown_examples),
    stain("Red", "a red nucleus", analysis.qc.red_nuclei, analysis.red_examples),
  );
}
