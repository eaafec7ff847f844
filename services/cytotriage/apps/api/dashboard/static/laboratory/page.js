// What has not reached the laboratory's other systems, and the orders that could not be taken.

import { LaboratoryService } from "../lib/api.js";
import { fill, h, repeat, requestTracker } from "../lib/dom.js";
import { casePath, reportPath } from "../lib/router.js";
import { hasRole } from "../lib/session.js";
import { banner, button, none, table, toast, toastError } from "../lib/widgets.js";
import { counted, dateTime, number } from "../lib/words.js";
import { row, section } from "../quality/parts.js";
import { openChoosePatient, openDiscard } from "./dialogs.js";
import { CHANNELS, reasonBadge } from "./words.js";

const REFRESH_MS = 2500;
const MAX_DELIVERIES = 200;
const mayDecide = () => hasRole("pathologist", "admin");

export function showLaboratorySystem({ root, signal }) {
  const [problem, body] = [h("div"), h("div.quality-body")];
  const beginRequest = requestTracker();
  let drawn;

  async function update() {
    const isLatest = beginRequest();
    try {
      const [results, orders] = await Promise.all([
        LaboratoryService.ListDeliveries({ max_deliveries: MAX_DELIVERIES }),
        LaboratoryService.ListOrderProblems(),
      ]);
      if (!isLatest()) return;
      fill(problem);
      const state = JSON.stringify([results, orders]);
      if (state === drawn) return;
      drawn = state;
      fill(body, disputes(orders, update), deliveries(results, update), refusals(orders));
    } catch (error) {
      fill(problem, banner("warning", `${error.message} This page may be out of date.`));
    }
  }

  fill(root, h("div.sheet.quality", h("div.title-row", h("h1", "Laboratory system")), problem, body));
  repeat(update, REFRESH_MS, signal);
}

function deliveries({ deliveries, channels }, update) {
  const total = channels.reduce((sum, each) => sum + each.undelivered, 0);
  const switchedOn = channels.filter((each) => each.switched_on).map((each) => each.name);
  const resend = (which) =>
    LaboratoryService.ResendDeliveries(which)
      .then(({ count }) => toast(`Sending ${counted(count, "result")} again.`), toastError)
      .then(update);
  const action = (label, key, run) => button(label, run, { kind: "quiet", "data-key": `${label} ${key}` });

  const channelLine = ({ name, switched_on, undelivered }) =>
    undelivered > 0 &&
    banner(
      switched_on ? "info" : "warning",
      h("span", h("b", `${CHANNELS[name]}${switched_on ? "" : " is switched off"}: `), `${counted(undelivered, "result")} not delivered.`),
      switched_on
        ? action("Send all again", name, () => resend({ channel: name }))
        : mayDecide() && action("Discard all", name, () => openDiscard({ channel: name }, counted(undelivered, "result"), update)),
    );
  const deliveryRow = (each) =>
    row(
      h("a", { href: `#${reportPath(each.case_id, each.report_number)}` }, h("bdi", each.accession), each.report_number > 1 && `, report ${each.report_number}`),
      [CHANNELS[each.channel], h("small.control-id", each.control_id)],
      none(dateTime(each.released_at)),
      reasonBadge(each.state),
      [h("p", each.problem || none(each.attempts ? "Being sent." : "Not tried yet. A correction waits for the report before it.")), each.remark && h("q", h("bdi", each.remark))],
      [
        each.can_resend && action("Send again", each.id, () => resend({ id: each.id })),
        mayDecide() && action("Discard", each.id, () => openDiscard({ id: each.id }, ["The result of ", h("bdi", each.accession)], update)),
      ],
    );

  const empty = switchedOn.length ? "No result is waiting. The tally lists those that were discarded." : "No channel is set up.";
  return section(
    "Results not delivered",
    switchedOn.length > 0 && `Signed results go out by ${switchedOn.map((name) => CHANNELS[name]).join(" and ")}.`,
    channels.map(channelLine),
    h("div.list.deliveries", table(["Case", "Channel", "Released", "State", "Why", "Actions"], deliveries.map(deliveryRow), empty)),
    total > deliveries.length && none(`Only the first ${number(deliveries.length)} are listed.`),
  );
}

function disputes({ disputes }, update) {
  const disputeRow = (each) =>
    row(
      h("a", { href: `#${casePath(each.case_id)}` }, h("bdi", each.accession)),
      [...new Set(each.orders.map((order) => order.patient))].map((patient) => h("p", h("bdi", patient))),
      mayDecide()
        ? button("Choose the patient", () => openChoosePatient(each, update), { kind: "quiet", "data-key": `dispute ${each.case_id}` })
        : none("For a pathologist or an administrator"),
    );
  const list = h("div.list", table(["Case", "Patients", "Actions"], disputes.map(disputeRow)));
  return disputes.length > 0 && section("Ordered for two patients", "No result of these cases goes out until someone chooses.", list);
}

function refusals({ refused, last_order_at }) {
  const rows = refused.map((each) => row(h("bdi", each.control_id || none()), none(dateTime(each.refused_at)), each.problem));
  return section(
    "Orders refused in the last week",
    last_order_at ? `The last order came at ${dateTime(last_order_at)}.` : "No order has come by HL7.",
    h("div.list", table(["Control id", "Refused", "Why"], rows, "None was refused.")),
  );
}
