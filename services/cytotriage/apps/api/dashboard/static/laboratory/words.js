import { h } from "../lib/dom.js";
import { banner } from "../lib/widgets.js";
import { number, STATUSES, wordsOf } from "../lib/words.js";

export const CHANNELS = { hl7: "HL7", webhook: "Webhook", pubsub: "Pub/Sub" };
export const STOPPED = ["held", "deferred", "rejected"];

const REASONS = {
  ...STATUSES,
  deferred: "Rejected for now",
  no_case: "Scan without a case",
  two_patients: "Ordered for two patients",
  rescan: "Rescan requested",
  restain: "Restain requested",
  no_result: "No scan has a result",
  no_channel: "No channel was set up",
};
const ALARMING = [...STOPPED, "two_patients", "no_result"];

export const reasonBadge = (reason) =>
  h(ALARMING.includes(reason) ? "span.badge.danger" : "span.badge", REASONS[reason] ?? wordsOf(reason));

export const laboratorySystemLink = () => h("a", { href: "#/laboratory-system", "data-key": "traffic" }, "Laboratory system");
export const undeliveredWarning = (count) =>
  count > 0 && banner("danger", h("span", h("b", `Results or orders that are stuck: ${number(count)}.`)), laboratorySystemLink());
