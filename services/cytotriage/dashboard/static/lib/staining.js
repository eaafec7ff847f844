// A staining run and its control, in the same words before signing, on the report and on the run's page.

import { cropUrl } from "./crops.js";
import { h } from "./dom.js";
import { counted, sentence } from "./words.js";

const STATUSES = {
  passed: ["good", "Passed"],
  failed: ["danger", "Failed"],
  analysing: ["warning", "Being analysed"],
  awaited: ["warning", "No result yet"],
};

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
