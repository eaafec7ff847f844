export const STATUSES = {
  to_read: "To read",
  to_reread: "Second reading",
  to_countersign: "To countersign",
  analysing: "Analysing",
  awaiting_scan: "Awaiting scan",
  awaiting_plate: "Awaiting plate",
  not_ordered: "Not ordered",
  signed: "Signed",
};
export const CALLS = { positive: "Positive", negative: "Negative", unsatisfactory: "Unsatisfactory" };
export const ACTIONS = { rescan: "Rescan", restain: "Restain" };
export const STEPS_DONE = { sign: "Signed", amend: "Amended", reread: "Read again", countersign: "Countersigned" };

export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sentence = (text) => capitalised(text) + (/[.?!]$/.test(text) ? "" : ".");
export const wordsOf = (code) => capitalised(code.replaceAll("_", " "));

/** Never rounds a loss away. */
export function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  return `${Number((100 * (share < 1 ? Math.min(share, 0.999) : 1)).toFixed(1))}%`;
}

/** In local time, and in an order that no country misreads. */
export function dateTime(timestamp, { seconds = false, zone = false } = {}) {
  if (!timestamp) return "";
  const timeZoneName = zone ? "short" : undefined;
  const [day, time] = [new Date(timestamp).toLocaleDateString("sv"), new Date(timestamp)];
  const parts = { hour: "2-digit", minute: "2-digit", second: seconds ? "2-digit" : undefined, timeZoneName };
  return `${day} ${time.toLocaleTimeString("en-GB", parts)}`;
}

export function timeSince(timestamp) {
  const minutes = Math.floor((Date.now() - new Date(timestamp)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes / (24 * 60))} days`;
}

export const imagesRemoved = (timestamp) => `The images were removed on ${dateTime(timestamp)}.`;
