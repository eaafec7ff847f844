// Verdicts are written to localStorage before they are shown, and removed once the server has them. Each batch has a key
// of its own, so tabs never overwrite each other. A batch holds ids and coordinates, and nothing that names a patient.

import { CellService, ReadingSetService } from "./api.js";
import { constants, session, sessionEvents } from "./session.js";

const RETRY_MS = 3000;
const NEVER_ACCEPTED = ["invalid_argument", "not_found", "failed_precondition", "aborted"];

/** Fires "change", and "refused" with the `message` and `caseId` of a verdict that the server will never take. */
export const queueEvents = new EventTarget();
/** Why the last attempt to send failed, if it did. */
export let sendError = null;

let prefix;
let sending = Promise.resolve();
let retryTimer;

export function startVerdictQueue(userName) {
  prefix = `cytotriage.verdicts.${JSON.stringify(userName)}.`;
  addEventListener("online", flush);
  addEventListener("storage", announce);
  sessionEvents.addEventListener("change", () => session.hasEnded || flush());
  flush();
}

/** Stores verdicts and starts to send them. Throws if the browser cannot store them. */
export function enqueue({ id: analysisId, scanId, caseId, readingId }, verdicts) {
  // The clock may be set back, and the order must hold.
  const place = Math.max(Date.now(), Number(keys().at(-1)?.slice(prefix.length) ?? 0) + 1);
  localStorage.setItem(prefix + place, JSON.stringify({ analysisId, scanId, caseId, readingId, verdicts }));
  announce();
  if (!sendError) flush();
}

/** Returns the unsent verdicts in order: those of one analysis, or all of them. */
export function unsent(analysis) {
  return batches()
    .filter((batch) => !analysis || isOf(batch, { ...analysis, analysisId: analysis.id }))
    .flatMap((batch) => batch.verdicts);
}

/** Resolves when all is sent, or an attempt has failed. */
export function flush() {
  // Locks exist only on https and loopback.
  sending = sending.then(() => (navigator.locks ? navigator.locks.request(prefix, sendAll) : sendAll()));
  return sending;
}

async function sendAll() {
  clearTimeout(retryTimer);
  let oneByOne = false;
  for (let run = nextRun(); run.length && !session.hasEnded; run = nextRun(oneByOne)) {
    const [{ analysisId, scanId, caseId, readingId }, verdicts] = [run[0], run.flatMap((each) => each.verdicts)];
    const rest = oneByOne ? verdicts.splice(1) : [];
    try {
      if (readingId) await ReadingSetService.SetReadingVerdicts({ reading_id: readingId, verdicts });
      else await CellService.SetVerdicts({ analysis_id: analysisId, scan_id: scanId, verdicts });
    } catch (error) {
      if (!NEVER_ACCEPTED.includes(error.code)) {
        sendError = error;
        retryTimer = setTimeout(flush, RETRY_MS);
        return announce();
      }
      // Send them singly, so that one bad verdict does not lose the rest of its batch.
      oneByOne = true;
      if (verdicts.length > 1) continue;
      queueEvents.dispatchEvent(new CustomEvent("refused", { detail: { message: error.message, caseId } }));
    }
    for (const { key, ...batch } of run) {
      if (rest.length) localStorage.setItem(key, JSON.stringify({ ...batch, verdicts: rest }));
      else localStorage.removeItem(key);
    }
  }
  sendError = null;
  announce();
}

/** Returns the oldest batches that can go in one call. */
function nextRun(oneByOne) {
  const all = batches();
  let count = 0;
  const end = all.findIndex((batch, index) => {
    count += batch.verdicts.length;
    return index > 0 && (oneByOne || !isOf(batch, all[0]) || count > constants.max_verdicts);
  });
  return end < 0 ? all : all.slice(0, end);
}

// After a restore, or with another data folder at this address, an analysis's id may be another slide's.
const isOf = (batch, other) => ["analysisId", "scanId", "readingId"].every((name) => batch[name] === other[name]);

function batches() {
  return keys()
    .map((key) => ({ key, ...JSON.parse(localStorage.getItem(key)) }))
    .filter((batch) => batch.verdicts);
}

const keys = () =>
  Object.keys(localStorage)
    .filter((key) => key.startsWith(prefix))
    .sort();
const announce = () => void queueEvents.dispatchEvent(new Event("change"));
