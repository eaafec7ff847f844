// What a signature would release, as the signing dialog shows it.

import { h } from "../lib/dom.js";
import { standingOf } from "../lib/methylation.js";
import { signatureList } from "../lib/signatures.js";
import { ACTIONS } from "../lib/words.js";
import { cellFigures, cellsTitle, resultLine } from "../report/result.js";

/** Lists the current report's signatures and any later ones. A second reader must not see them. */
export function earlierSignatures({ signatures, step }) {
  const superseded = signatures.filter((signature) => signature.report_id).at(-2);
  const start = signatures.indexOf(superseded) + 1;
  return step !== "reread" && signatures.length > 0 && signatureList(signatures.slice(start));
}

export function draftCells({ draft: { confirmed } }) {
  return confirmed.length > 0 && h("section.draft-cells", h("h3", cellsTitle(confirmed)), cellFigures(confirmed));
}

/** `request` is the rescan or restain that an earlier signer asked for. */
export function draftResult({ case: summary, methylation }, { call, draft }, { action, request, isUpheld }) {
  if (isUpheld) return h("p", h("b", "No new report is released."), " Your reading and any comment are kept with the case only.");
  const { methylation_only } = summary;
  return [
    h(
      "p.muted",
      "The report will say",
      draft.hpv_genotypes && [", with HPV genotype ", h("bdi", draft.hpv_genotypes)],
      ":",
    ),
    resultLine({
      ...draft,
      call: methylation_only ? `methylation_${call}` : call,
      action,
      methylation: standingOf(methylation),
      methylation_only,
    }),
    request && request !== action && h("b.needed", `The request for a ${ACTIONS[request].toLowerCase()} is withdrawn.`),
  ];
}
