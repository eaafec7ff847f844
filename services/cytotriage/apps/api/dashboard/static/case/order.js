// What the order or the import says of the case: the patient, the sample, notes, other results and her other cases.

import { openDialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { patientName, recordNumbers } from "../lib/patient.js";
import { casePath } from "../lib/router.js";
import { isBlinded } from "../lib/session.js";
import { banner, button, callBadge, facts, none, statusBadge, table } from "../lib/widgets.js";
import { counted, dateTime } from "../lib/words.js";

const OTHER_CASES_IN_STRIP = 3;

const text = (value) => value && h("bdi", value);
const given = (pairs) => pairs.filter(([, value]) => value);
const resultInWords = ({ name, value, date }) => `${name && `${name}: `}${value}${date && ` (${date})`}`;
const caseLink = ({ id, accession }) => h("a", { href: `#${casePath(id)}` }, h("bdi", accession));
const outcome = ({ signed_call, status }) => [
  signed_call && callBadge(signed_call),
  status !== "signed" && [" ", statusBadge(status)],
];

/** The lines under the header, if the case has an order. A value longer than a line is cut, and `onOpen` shows all. */
export function orderStrip({ order, other_cases }, onOpen) {
  if (order.doubt) return banner("danger", h("b", "The patient is in doubt."), order.doubt);
  const more = other_cases.length - OTHER_CASES_IN_STRIP;
  const others = other_cases.slice(0, OTHER_CASES_IN_STRIP).map((each) => [caseLink(each), " ", outcome(each), " "]);
  const history = given([
    ["Notes", text(order.clinical_notes.replaceAll("\n", " · "))],
    ["Results", text(order.other_results.map(resultInWords).join(" · "))],
    ["Other cases", others.length > 0 && [others, more > 0 && `and ${counted(more, "other")}`]],
  ]);
  const lines = [identity(order), history].filter((pairs) => pairs.length > 0);
  if (!lines.length) return null;
  const all = button("Order", onOpen, { key: "o", kind: "quiet", "data-key": "order" });
  return h("section.order", { "aria-label": "Order" }, h("div", lines.map(facts)), all);
}

export function openOrder({ order, other_cases }) {
  const section = (title, content) => [h("h3", title), content];
  const hidden = isBlinded() && none("Hidden: blinded");
  const resultRow = ({ name, value, date }) =>
    h("tr", h("th", { scope: "row" }, text(name)), h("td.written", text(value)), h("td", date || none()));
  const caseRow = (each) =>
    h(
      "tr",
      h("th", { scope: "row" }, caseLink(each)),
      h("td", collected(each) || none()),
      h("td", text(each.hpv_genotypes) || none()),
      h("td", outcome(each)),
    );
  const known = identity(order);
  openDialog({
    title: "Order",
    kind: "wide",
    body: order.doubt
      ? banner("danger", order.doubt)
      : [
          known.length > 0 ? facts(known) : none("No order or import names the patient."),
          section("Clinical notes", h("p.order-notes", text(order.clinical_notes) || none("None given."))),
          section("Other results", hidden || table(["Test", "Result", "Date"], order.other_results.map(resultRow), "None given.")),
          section("Other cases", hidden || table(["Accession", "Collected", "HPV", "Result"], other_cases.map(caseRow), "None found.")),
        ],
  });
}

function identity(order) {
  const { patient } = order;
  return given([
    ["Patient", patient && patientName(patient) && h("b", text(patientName(patient)))],
    ["Record", patient && text(recordNumbers(patient))],
    ["Born", patient?.birth_date],
    ["Sex", text(patient?.sex)],
    ["Collected", collected(order)],
    ["Specimen", text(order.specimen)],
    ["Clinician", text(order.clinician)],
  ]);
}

/** A time with an offset is shown in the local zone, like all others. One without is shown as it was given. */
function collected({ collected: given }) {
  return /T.*[+-]/.test(given) && Date.parse(given) ? dateTime(given) : given.replace("T", " ");
}
