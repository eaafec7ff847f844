import { LaboratoryService } from "../lib/api.js";
import { h, refill, repeat } from "../lib/dom.js";
import { banner, button, toast, toastError } from "../lib/widgets.js";
import { dateTime } from "../lib/words.js";
import { CHANNELS, STOPPED, laboratorySystemLink } from "./words.js";

const REFRESH_MS = 3000;

/** Says whether a report has reached the other systems. It keeps itself up to date, and is not printed. */
export function deliveryStatus({ case_id, number }, signal) {
  const element = h("div.delivery-status");
  const resend = (id) => LaboratoryService.ResendDeliveries({ id }).then(() => toast("It is being sent."), toastError).then(update);
  const line = ({ id, channel, state, problem, remark, delivered_at, can_resend }) => {
    const by = `by ${CHANNELS[channel]}`;
    if (state === "delivered") return h("p.muted", `Delivered ${by} at ${dateTime(delivered_at)}.`);
    const action = state === "discarded" ? can_resend && button("Send after all", () => resend(id)) : laboratorySystemLink();
    const title = state === "discarded" ? `Discarded, and not delivered ${by}. ` : `Not delivered ${by} yet. ${problem} `;
    return banner(STOPPED.includes(state) ? "danger" : "info", h("span", title, h("bdi", remark)), action);
  };
  const update = () =>
    LaboratoryService.ListDeliveries({ case_id, max_deliveries: 1000 }).then(
      ({ deliveries }) => refill(element, deliveries.filter((each) => each.report_number === number).map(line)),
      (error) => refill(element, banner("warning", `Whether it was delivered is not known. ${error.message}`)),
    );
  repeat(update, REFRESH_MS, signal);
  return element;
}
