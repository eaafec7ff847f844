// A report's result and cells. The signing dialog shows its draft with the same parts, so that the two cannot differ.

import { cropSideUm, cropUrl } from "../lib/findings.js";
import { h } from "../lib/dom.js";
import { isSimulated } from "../lib/methylation.js";
import { ACTIONS, counted, number, wordsOf } from "../lib/words.js";

const MAX_PICTURES = 12;

export function resultLine({ call, confirmed, confirmed_by_scan, action, methylation, methylation_only }) {
  const byScan = confirmed_by_scan.map((count, index) => `${number(count)} on scan ${index + 1}`);
  return h(
    "div.result",
    { "data-call": call },
    h("strong", wordsOf(call)),
    confirmed.length > 0 &&
      h("span", `${counted(confirmed.length, "dual-stained cell")} confirmed`, byScan.length > 1 && ` (${byScan.join(", ")})`),
    action && h("span", `${ACTIONS[action]} requested`),
    methylation_only && isSimulated(methylation) && h("span.badge.simulated", "Simulated"),
    methylation_only && h("span", "By methylation alone. No dual stain was read."),
  );
}

export const cellsTitle = (findings) =>
  findings.length > MAX_PICTURES ? `The first ${MAX_PICTURES} confirmed cells` : "Confirmed cells";

export function cellFigures(findings) {
  const figure = (finding) =>
    h(
      "figure",
      h("img", { src: cropUrl(finding), alt: "A confirmed cell" }),
      h("figcaption", `${cropSideUm(finding)} µm across`, finding.kind !== "cell" && `, ${finding.kind}`),
    );
  return h("div.figures", findings.slice(0, MAX_PICTURES).map(figure));
}
