// A released report. All that it shows comes from the frozen record, and nothing from the case as it is now.

import { CaseService } from "../lib/api.js";
import { fill, h, pause, refill, repeat } from "../lib/dom.js";
import { bindKeys } from "../lib/keys.js";
import { isSimulated, methylationBadge, resultCard } from "../lib/methylation.js";
import { faultsInWords, modelStatus, qualityFacts } from "../lib/quality.js";
import { casePath, go, reportPath } from "../lib/router.js";
import { mayReview } from "../lib/session.js";
import { signatureList } from "../lib/signatures.js";
import { runCard } from "../lib/staining.js";
import { banner, button, facts } from "../lib/widgets.js";
import { CALLS, counted, dateTime, imagesRemoved, sentence } from "../lib/words.js";
import { openNextCase } from "../case/claim.js";
import { deliveryStatus } from "../laboratory/report-status.js";
import { cellFigures, cellsTitle, resultLine } from "./result.js";

const REFRESH_MS = 10_000;

export async function showReport({ root, params, signal }) {
  // The address holds the report's number, since its id is enough for an agent to read it.
  const detail = await CaseService.GetCase({ case_id: Number(params.caseId) || 0 });
  const ids = detail.signatures.map((signature) => signature.report_id).filter(Boolean);
  if (!ids[params.number - 1]) throw new Error("There is no such report.");
  const found = await CaseService.GetReport({ report_id: ids[params.number - 1] });
  const { report, images_removed_at } = found;

  const toCase = () => go(casePath(report.case_id));
  const linkTo = (number, text) =>
    h(
      "a",
      { href: `#${reportPath(report.case_id, number)}`, "aria-current": number === report.number && "true" },
      text,
    );
  bindKeys(
    "Report",
    [
      { keys: ["Escape"], does: "Back to the case", run: toCase },
      { keys: ["p"], does: "Print", run: () => print() },
      mayReview() && { keys: ["n"], does: "Claim and open the next case", run: openNextCase },
    ],
    signal,
  );
  if (signal.aborted) return;
  const standing = h("div.standing");
  const { style } = document.documentElement;
  function showStanding({ superseded_by, reopened, held }) {
    // Printed at the foot of every sheet.
    const name = `${report.accession}, report ${report.number}${superseded_by ? ", superseded" : ""}`;
    style.setProperty("--sheet-name", `"${CSS.escape(name)}"`);
    const latest = Math.max(ids.length, report.number + 1);
    refill(
      standing,
      superseded_by &&
        banner(
          "danger",
          h("span", h("b", "Superseded."), " This report was amended, and no longer stands. "),
          linkTo(latest, `See report ${latest}`),
        ),
      held && !superseded_by && banner("danger", h("b", held)),
      reopened && banner("warning", "The case has been opened again since this report was released."),
    );
  }
  showStanding(found);
  // After a failure the page stays as it is, and its delivery line tells of the outage.
  const update = () =>
    CaseService.GetReport({ report_id: report.id }).then((now) => signal.aborted || showStanding(now), () => {});
  pause(REFRESH_MS).then(() => repeat(update, REFRESH_MS, signal));
  signal.addEventListener("abort", () => style.removeProperty("--sheet-name"));
  fill(
    root,
    h(
      "div.report-tools",
      button("Back to the case", toCase, { key: "Esc" }),
      h(
        "nav",
        { "aria-label": "Reports" },
        ids.length > 1 && ids.map((_, index) => linkTo(index + 1, `Report ${index + 1}`)),
      ),
      button("Print", () => print(), { key: "p", kind: "primary" }),
    ),
    h(
      "article.report",
      standing,
      deliveryStatus(report, signal),
      reportBody(report, images_removed_at),
    ),
  );
}

function reportBody(report, removedAt) {
  const { signatures, methylation, methylation_only } = report;
  const last = signatures.at(-1);
  const test = methylation_only ? "DNA methylation" : "p16/Ki-67 dual-stain cytology";
  return [
    h(
      "header",
      h("div", h("p.muted", test), h("h1", h("bdi", report.accession))),
      h("b", report.number > 1 ? "Amended report" : "Report"),
    ),
    facts([
      ["HPV genotype", report.hpv_genotypes || "Not given"],
      ["Released", dateTime(last.signed_at, { zone: true })],
      ["Report number", report.number],
      methylation_only && ["No slide", report.no_slide_reason],
    ]),
    resultLine(report),
    methylation.length > 0 && methylationSection(report),
    h("section", h("h2", "Signatures"), signatureList(report.signatures)),
    removedAt
      ? h("section", h("h2", "Images"), h("p", imagesRemoved(removedAt), " The rest of this report is as it was signed."))
      : report.confirmed.length > 0 && h("section", h("h2", cellsTitle(report.confirmed)), cellFigures(report.confirmed)),
    report.scans.map((scan, index) =>
      scanSection(scan, report.scans.length > 1 ? `Scan ${index + 1} of ${report.scans.length}` : "Scan"),
    ),
    h("footer", h("p", h("b", report.notice)), h("p.muted", `cytotriage ${report.software_version}`)),
  ];
}

function methylationSection({ methylation, methylation_call, methylation_only }) {
  const apart = [
    methylation_call && [methylationBadge(methylation_call, isSimulated(methylation)), " "],
    "A separate test, which has no part in the dual stain's result above.",
  ];
  const cards = methylation.map((result) => resultCard(result));
  return h("section", h("h2", "DNA methylation"), !methylation_only && h("p", apart), cards);
}

function scanSection({ file, scanner, scanned_at, received_at, analysis, error, state, run }, title) {
  const source = [
    ["File", h("bdi", file)],
    ["Scanner", scanner],
    ["Scanned", dateTime(scanned_at ?? received_at)],
  ];
  if (!analysis)
    return h("section", h("h2", title), facts(source), h("p", `No result. ${sentence(error?.message ?? state)}`));
  const machine = analysis.call && ["Machine call", `${CALLS[analysis.call]}, ${counted(analysis.ds_cells, "cell")}`];
  return h(
    "section",
    h("h2", title),
    facts([...source, machine, ["Model", `${analysis.model.name} (${analysis.model.digest.slice(0, 12)})`]]),
    analysis.earlier_calls.includes("positive") && h("p", h("b", "An earlier analysis of this scan was positive.")),
    qualityFacts(analysis),
    analysis.faults.length > 0 && h("p", h("b", "Quality: "), faultsInWords(analysis)),
    run && runCard(run),
    modelStatus(analysis),
    h("p.muted.checksum", `Slide SHA-256 ${analysis.slide.sha256}`),
  );
}
