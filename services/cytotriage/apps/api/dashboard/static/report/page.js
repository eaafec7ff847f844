// A released report. All that it shows comes from the frozen record, and nothing from the case as it is now.

import { CaseService } from "../lib/api.js";
import { fill, h, pause, refill, repeat } from "../lib/dom.js";
import { bindKeys } from "../lib/keys.js";
import { casePath, go, reportPath } from "../lib/router.js";
import { isBlinded, mayReview } from "../lib/session.js";
import { banner, button } from "../lib/widgets.js";
import { openNextCase } from "../case/claim.js";
import { deliveryStatus } from "../laboratory/report-status.js";
import { reportDocument } from "./document.js";

const REFRESH_MS = 10_000;

export async function showReport({ root, params, signal }) {
  // The address holds the report's number, since its id is enough for an agent to read it.
  const detail = await CaseService.GetCase({ case_id: Number(params.caseId) || 0 });
  const ids = detail.signatures.map((signature) => signature.report_id).filter(Boolean);
  if (!ids[params.number - 1]) throw new Error("There is no such report.");
  const found = await CaseService.GetReport({ report_id: ids[params.number - 1] });
  const { report, images_removed_at } = found;

  const toCase = () => go(casePath(report.case_id));
  const openPdf = () => open(`/reports/${report.id}.pdf?marked`, "_blank", "noopener");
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
      !isBlinded() && { keys: ["p"], does: "Open the PDF, to print or save it", run: openPdf },
      mayReview() && { keys: ["n"], does: "Claim and open the next case", run: openNextCase },
    ],
    signal,
  );
  if (signal.aborted) return;
  const standing = h("div.standing");
  const { style } = document.documentElement;
  function showStanding({ superseded_by, reopened, held }) {
    // Printed at the foot of every sheet, if the page itself is printed.
    const name = [...found.document.identifiers, found.document.subtitle, superseded_by && "Superseded"].filter(Boolean).join(" · ");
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
      !isBlinded() && button("PDF", openPdf, { key: "p", kind: "primary" }),
    ),
    h(
      "article.report",
      standing,
      deliveryStatus(report, signal),
      reportDocument(found.document, images_removed_at),
    ),
  );
}
