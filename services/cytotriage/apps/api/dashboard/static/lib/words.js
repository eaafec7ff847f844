// Labels, and the formats of numbers and times.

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

export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sentence = (text) => capitalised(text) + (/[.?!]$/.test(text) ? "" : ".");
export const wordsOf = (code) => capitalised(code.replaceAll("_", " "));

/** Formats a fraction to one decimal, as the quality report does. Only exactly none reads as 0, and only all as 100. */
export function fixedPercent(share) {
  const clamped = share > 0 && share < 1 ? Math.min(Math.max(share, 0.001), 0.999) : share;
  return `${(100 * clamped).toFixed(1)}%`;
}

/** The short form, for a part of a slide: "<0.1%", "12%", "99.9%". */
export const percent = (share) =>
  share > 0 && share < 0.001 ? "<0.1%" : fixedPercent(Math.min(share, 1)).replace(".0%", "%");

/** Formats a time in the local zone, with the year first so that no country misreads the date. */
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
