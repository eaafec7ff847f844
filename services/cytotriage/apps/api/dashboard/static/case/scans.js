// A case's scans, and what a reader must not miss about them.

import { ScanService } from "../lib/api.js";
import { fill, h, repeat } from "../lib/dom.js";
import { faultsInWords } from "../lib/quality.js";
import { casePath, refresh } from "../lib/router.js";
import { banner, button, callBadge, none } from "../lib/widgets.js";
import { counted, dateTime, imagesRemoved, sentence, wordsOf } from "../lib/words.js";
import { openRetry } from "../worklist/scan-dialogs.js";

const PROGRESS_MS = 1500;
const EARLIER = "Its cells are marked in the gallery, most of them at the end.";

const isPositive = (scan) => scan.analysis?.call === "positive";
const isOutstanding = (scan) => ["waiting", "running"].includes(scan.state);

/** Picks the scan to open. A positive scan is preferred, so that a later one cannot hide it. */
export function scanToShow(scans, chosenId) {
  return (
    scans.find((scan) => scan.id === chosenId) ??
    scans.findLast((scan) => isPositive(scan) && !scan.images_removed_at) ??
    scans.findLast((scan) => scan.analysis) ??
    scans.at(-1)
  );
}

export function scanTabs({ case: { id }, scans }, shown) {
  if (scans.length < 2) return null;
  const tab = (scan, index) =>
    h(
      "a",
      { href: `#${casePath(id, scan.id)}`, "aria-current": scan === shown && "true" },
      h("b", `Scan ${index + 1}`),
      none(dateTime(scan.scanned_at ?? scan.received_at)),
      scan.analysis?.call && callBadge(scan.analysis.call),
      scan.state !== "analysed" && h("span.badge", wordsOf(scan.state)),
    );
  return h(
    "nav.scan-tabs",
    { "aria-label": "Scans" },
    h("b", `This case has ${scans.length} scans`),
    scans.map(tab),
    h("span.muted", h("kbd", "t"), " next scan"),
  );
}

/** Returns the warnings about a case's scans. Quality warnings are for `shown`, or without it for every scan. */
export function scanWarnings(scans, shown) {
  const nameOf = (scan) => (scans.length > 1 ? `Scan ${scans.indexOf(scan) + 1}` : "This scan");
  const positives = scans.filter((scan) => isPositive(scan) && scans.some((other) => !isPositive(other)));
  const overturned = scans.filter((scan) => !isPositive(scan) && scan.analysis?.earlier_calls.includes("positive"));
  const failed = scans.filter((scan) => scan.error && scan.analysis && !isOutstanding(scan));
  const faulty = (shown ? [shown] : scans).filter((scan) => scan.analysis?.faults.length);
  return [
    positives.map((scan) =>
      banner(
        "danger",
        h(
          "span",
          h("b", `${nameOf(scan)} is POSITIVE`),
          ` with ${counted(scan.analysis.ds_cells, "cell")}. Another scan does not cancel that.`,
        ),
      ),
    ),
    overturned.map((scan) => banner("danger", h("b", `${nameOf(scan)} was POSITIVE in an earlier analysis.`), EARLIER)),
    failed.map((scan) =>
      banner("warning", `${nameOf(scan)} could not be analysed again. ${sentence(scan.error.message)}`),
    ),
    faulty.map((scan) =>
      banner(
        "warning",
        h("span", h("b", scans.length > 1 ? `${nameOf(scan)}, quality: ` : "Quality: "), faultsInWords(scan.analysis)),
      ),
    ),
  ];
}

/** Shows the progress of unfinished scans, and calls `onEnded` when one of them ends. */
export function scansUnderWay(scans, onEnded, signal) {
  return scans.filter(isOutstanding).map((scan) => {
    const bar = h("progress", { value: scan.progress, "aria-label": "Analysis" });
    const element = banner("info", h("span", "A scan of this case is being analysed."), bar);
    const ended = new AbortController();
    async function poll() {
      const now = await ScanService.GetProgress({ scan_id: scan.id }).catch(() => scan);
      bar.value = now.progress;
      if (isOutstanding(now) || signal.aborted) return;
      ended.abort();
      fill(element, h("b", "A scan of this case has finished."), button("Show it", refresh));
      onEnded();
    }
    repeat(poll, PROGRESS_MS, AbortSignal.any([signal, ended.signal]));
    return element;
  });
}

export function withoutAnalysis(scan) {
  if (isOutstanding(scan)) return h("p.empty", "The gallery will appear here when the analysis ends.");
  return h(
    "div.empty",
    h("b", "This scan has no result."),
    h("p", sentence(scan.error?.message ?? scan.state)),
    scan.can_retry && button("Retry", () => openRetry(scan, refresh)),
  );
}

export function withoutImages(scan) {
  return h(
    "div.empty",
    h("b", imagesRemoved(scan.images_removed_at)),
    h("p", "The laboratory keeps slides for a limited time. Results and reports stand. To read it again, rescan the glass."),
  );
}
