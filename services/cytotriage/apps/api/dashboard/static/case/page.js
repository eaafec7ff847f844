import { CaseService } from "../lib/api.js";
import { fill, h, refill } from "../lib/dom.js";
import { bindKeys } from "../lib/keys.js";
import { casePath, go, refresh, reportPath } from "../lib/router.js";
import { mayReview } from "../lib/session.js";
import { banner, button } from "../lib/widgets.js";
import { holdClaim, openNextCase } from "./claim.js";
import { caseFacts, caseHeader, openDetails, reportCount, signatureBanners } from "./header.js";
import { openMethylation, unattachedPositives, withoutSlide } from "./methylation.js";
import { openOrder, orderStrip } from "./order.js";
import { preloadNextCase } from "./preload.js";
import { Review } from "./review.js";
import { scansUnderWay, scanTabs, scanToShow, scanWarnings, withoutAnalysis, withoutImages } from "./scans.js";
import { openSigning, STEP_VERBS } from "./sign.js";
import { watchCase } from "./watch.js";
import { showWorkspace } from "./workspace.js";

export async function showCase({ root, params, signal }) {
  const detail = await CaseService.GetCase({ case_id: Number(params.caseId) || 0 });
  if (signal.aborted) return;
  const { case: summary, scans } = detail;
  const scan = scanToShow(scans, params.scanId);
  const nextScan = scans[(scans.indexOf(scan) + 1) % scans.length];
  const hasGallery = scan?.analysis && !scan.images_removed_at;
  const review = hasGallery ? new Review({ ...scan.analysis, scanId: scan.id, caseId: summary.id }) : undefined;
  let latest = detail;
  const commands = [
    { keys: ["d"], label: "Details", does: "Label, file and signatures", run: () => openDetails(detail, scan) },
    { keys: ["o"], does: "The patient, the order and her other cases", run: () => openOrder(latest) },
    scan &&
      detail.methylation.length > 0 && {
        keys: ["y"],
        label: "Methylation",
        does: "Methylation results",
        run: () => openMethylation(detail),
      },
    reportCount(detail) && {
      keys: ["p"],
      label: "Report",
      does: "The signed report",
      run: () => go(reportPath(summary.id, reportCount(detail))),
    },
    mayReview() && {
      keys: ["s"],
      label: STEP_VERBS[detail.step],
      kind: "primary",
      does: "Sign or amend",
      run: () => openSigning(detail, review, signal),
    },
    scans.length > 1 && {
      keys: ["t"],
      does: "Next scan of this case",
      run: () => go(casePath(summary.id, nextScan.id)),
    },
    mayReview() && { keys: ["n"], does: "The first case that waits for you", run: openNextCase },
  ].filter(Boolean);
  bindKeys("Case", commands, signal);

  const [claim, banners, workspace] = [h("div"), h("div"), h("div.workspace")];
  const [facts, order] = [h("div.case-facts"), h("div")];
  function showState(now) {
    latest = now;
    refill(order, orderStrip(now, () => openOrder(latest)));
    refill(facts, caseFacts(now, scan));
    refill(banners, now.version !== detail.version && changedBanner(), signatureBanners(now), unattachedPositives(now));
  }
  showState(detail);
  watchCase(detail, showState, signal);
  const actions = commands
    .filter(({ label }) => label)
    .map(({ label, run, keys, kind }) => button(label, run, { key: keys[0], kind }));
  // While a gallery is shown, a new result is loaded only on request, so that cells do not move during a reading.
  const onScanEnded = () => scan.analysis || refresh();
  root.classList.add("case");
  fill(
    root,
    caseHeader(summary, scan, facts, actions),
    order,
    h(
      "div.case-banners",
      claim,
      banners,
      scansUnderWay(scans, onScanEnded, signal),
      scanWarnings(scans, scan),
    ),
    scanTabs(detail, scan),
    workspace,
  );
  holdClaim(detail, claim, signal);

  if (!scan) return fill(workspace, withoutSlide(detail));
  if (scan.images_removed_at) return fill(workspace, withoutImages(scan));
  if (!scan.analysis) return fill(workspace, withoutAnalysis(scan));
  showWorkspace(workspace, review, signal).then(
    // Preloading only saves time, so its failure is ignored.
    () => mayReview() && !signal.aborted && preloadNextCase(summary.id, signal).catch(() => {}),
    (error) =>
      fill(
        workspace,
        h("div.empty", h("b", "The gallery cannot be shown."), h("p", error.message), button("Try again", refresh)),
      ),
  );
}

const changedBanner = () =>
  banner("warning", h("b", "This case has changed since you opened it."), button("Show it as it is now", refresh));
