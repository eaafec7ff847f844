import { LaboratoryService } from "../lib/api.js";
import { askReason, openDialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { banner, field, textInput } from "../lib/widgets.js";
import { dateTime } from "../lib/words.js";

export function openDiscard(which, what, onDone) {
  askReason({
    title: "Discard without delivering",
    text: h("p", h("b", what), " will not be sent, so pass on by other means what still stands. No signed report changes."),
    label: "Discard",
    run: (reason) => LaboratoryService.DiscardDeliveries({ ...which, reason }).then(onDone),
  });
}

export function openChoosePatient({ accession, orders, delivered }, onDone) {
  const reason = textInput({ required: true });
  const choices = orders.map((order) => h("input", { type: "radio", name: "order", value: order.id, required: true }));
  const choice = ({ patient, placer_number, state, received_at }, index) =>
    h(
      "label.choice.patient",
      choices[index],
      h("span", h("bdi", patient), h("small", "Order ", h("bdi", placer_number), ` of ${dateTime(received_at)}`, state === "cancelled" && ", cancelled")),
    );
  const choose = () =>
    LaboratoryService.ChoosePatient({ order_id: Number(choices.find((each) => each.checked).value), reason: reason.value });
  openDialog({
    title: "Choose the patient",
    body: [
      h("p", "Whose sample is ", h("b", h("bdi", accession)), "? Check the vial and the request. Its results will go to that patient."),
      delivered && banner("danger", "A result has gone out already. If it went to the wrong patient, remove it in the laboratory system, and amend the case here."),
      h("div", { role: "radiogroup", "aria-label": "Patient" }, orders.map(choice)),
      field("Reason", reason, "It goes in the audit trail."),
    ],
    submit: { label: "Choose", run: () => choose().then(onDone) },
  });
}
