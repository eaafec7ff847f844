// An analysis's quality and model, in the same words on the case page and the report.

import { h } from "./dom.js";
import { isBlinded } from "./session.js";
import { number, percent, sentence } from "./words.js";

export function qualityFacts({ qc, faults }) {
  const reasons = faults.map((fault) => fault.reason);
  const measures = [
    ["Squamous cells", `≈ ${number(Number(qc.squamous_cells.toPrecision(2)))}`, "too_few_cells"],
    ["Area screened", percent(qc.coverage), "damaged", "deposit_clipped"],
    ["Planes read", `${qc.planes_analysed} of ${qc.planes_present}`, "planes_unread"],
    ["Out of focus", percent(qc.out_of_focus_fraction), "out_of_focus"],
    ["Obscured", percent(qc.obscured_fraction), "obscured"],
    // These two are 0 in a result of an earlier release, which did not measure them.
    qc.unstained_fraction > 0 && ["Poorly stained", percent(qc.unstained_fraction), "stain_unverified"],
    qc.places_to_view > 0 && ["Places to view", number(qc.places_to_view), "too_many_unread_areas"],
    !isBlinded() && [
      "Brown / red cells",
      `${number(qc.brown_cells)} / ${number(qc.red_nuclei)}`,
      "stain_unverified",
      "background_stain",
    ],
  ];
  const measure = ([name, value, ...causes]) =>
    h(causes.some((cause) => reasons.includes(cause)) ? "div.fault" : "div", h("dt", name), h("dd", value));
  return h("dl.facts.quality", measures.filter(Boolean).map(measure));
}

export const faultsInWords = ({ faults }) => faults.map((fault) => sentence(fault.text)).join(" ");

export function modelStatus({ model }) {
  return h(
    "p.model",
    h("b", "Trained on: "),
    sentence(model.trained_on),
    " ",
    h("b", "Validated on: "),
    sentence(model.validated_on),
  );
}
