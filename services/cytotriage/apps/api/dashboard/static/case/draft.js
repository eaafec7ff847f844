// What a signature would release, as the signing dialog shows it.

import { h } from "../lib/dom.js";
import { patientInWords } from "../lib/patient.js";
import { signatureList } from "../lib/signatures.js";
import { ACTIONS } from "../lib/words.js";
import { reportSection } from "../report/document.js";

export const REPEAT = "Repeat of the slide";

/** Lists the current report's signatures and any later ones. A second reader must not see them. */
export function earlierSignatures({ signatures, step }) {
  const superseded = signatures.filter((signature) => signature.report_id).at(-2);
  const start = signatures.indexOf(superseded) + 1;
  return step !== "reread" && signatures.length > 0 && signatureList(signatures.slice(start));
}

/** The rest of what the report will say. */
export function draftFindings({ draft: { sections } }) {
  return h("div.draft-findings", sections.filter(isInBody).map((section) => reportSection(section, { heading: "h3" })));
}

/** `request` is the rescan or restain that an earlier signer asked for. */
export function draftResult({ order: { patient } }, { draft: { sections } }, { action, request, isUpheld }) {
  if (isUpheld) return h("p", h("b", "No new report is released."), " Your reading and any comment are kept with the case only.");
  const [result] = sections;
  const repeat = action ? [{ name: REPEAT, value: `${ACTIONS[action]} requested` }] : [];
  return [
    h("p.muted", "The report ", patient && ["for ", patientInWords(patient), " "], "will say:"),
    reportSection({ ...result, facts: [...result.facts, ...repeat] }),
    sections.filter(isComment).map((section) => reportSection(section, { heading: "h3" })),
    request && request !== action && h("b.needed", `The request for a ${ACTIONS[request].toLowerCase()} is withdrawn.`),
  ];
}

// The standard comments stay in view beside the result, so that nobody signs them unseen.
const isComment = ({ kind }) => kind === "comments";
const isInBody = (section) => section.kind !== "result" && !isComment(section);
