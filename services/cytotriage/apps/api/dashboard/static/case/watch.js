import { CaseService } from "../lib/api.js";
import { requestTracker } from "../lib/dom.js";
import { queueEvents, unsent } from "../lib/verdict-queue.js";

const REFRESH_MS = 10_000;
const SETTLE_MS = 300;

/** Calls `onCase` with the case as it is now: from time to time, and soon after verdicts on a signed case are saved. */
export function watchCase({ case: { id }, signatures }, onCase, signal) {
  const beginRequest = requestTracker();
  let timer;
  function updateIn(delayMs) {
    clearTimeout(timer);
    if (!signal.aborted) timer = setTimeout(update, delayMs);
  }
  async function update() {
    const isLatest = beginRequest();
    updateIn(REFRESH_MS);
    // A failure is ignored, since signing fetches the case again.
    const now = !document.hidden && (await CaseService.GetCase({ case_id: id }).catch(() => null));
    if (now && isLatest() && !signal.aborted) onCase(now);
  }
  if (signatures.length) queueEvents.addEventListener("change", () => unsent().length || updateIn(SETTLE_MS), { signal });
  document.addEventListener("visibilitychange", () => updateIn(0), { signal });
  signal.addEventListener("abort", () => clearTimeout(timer));
  updateIn(REFRESH_MS);
}
