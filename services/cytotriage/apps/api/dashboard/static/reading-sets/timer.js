// How long a reader works on a slide. The time outlives a reload, and leaves out hidden tabs and breaks.

const LONGEST_PAUSE_MS = 120_000;
const INPUTS = ["keydown", "pointerdown", "pointermove", "wheel"];

/** Starts or resumes a reading's time. Returns `seconds()`, and `forget()` for when the call is stored. */
export function startTimer(readingId, signal) {
  const key = `cytotriage.reading-ms.${readingId}`;
  let [spentMs, since, wasHidden] = [Number(localStorage.getItem(key)), performance.now(), document.hidden];
  let isOver = false;
  function count() {
    const now = performance.now();
    if (!wasHidden) spentMs += Math.min(now - since, LONGEST_PAUSE_MS);
    [since, wasHidden] = [now, document.hidden];
  }
  function keep() {
    count();
    if (!isOver) localStorage.setItem(key, spentMs);
  }
  for (const type of INPUTS) addEventListener(type, count, { capture: true, passive: true, signal });
  document.addEventListener("visibilitychange", keep, { signal });
  addEventListener("pagehide", keep, { signal });
  signal.addEventListener("abort", keep);
  return {
    seconds() {
      count();
      return Math.ceil(spentMs / 100) / 10;
    },
    forget() {
      isOver = true;
      localStorage.removeItem(key);
    },
  };
}
