import { LaboratoryService } from "../lib/api.js";
import { fill, h, requestTracker } from "../lib/dom.js";
import { casePath } from "../lib/router.js";
import { banner, none, table } from "../lib/widgets.js";
import { capitalised, counted, dateTime, number, timeSince } from "../lib/words.js";
import { jumpTo, row, section } from "../quality/parts.js";
import { reasonBadge, STOPPED, laboratorySystemLink } from "./words.js";

const FIRST_CASES = 20;
const MAX_CASES = 1000;
const WORKLOAD = {
  cases: "Cases",
  slides: "Slides",
  first_readings: "First readings",
  second_readings: "Second readings",
  countersignatures: "Countersignatures",
  amendments: "Amendments",
};

export async function showTally({ root, params, signal }) {
  const day = h("input", { type: "date", min: "2000-01-01", max: "2999-12-31", value: params.day, onchange: choose });
  const [zone, body] = [h("p.muted", { role: "status" }, "Loading…"), h("div.quality-body")];
  const beginRequest = requestTracker();

  function choose() {
    if (!day.validity.valid) return; // a year that is half typed
    history.replaceState(null, "", `#/tally${day.value && `/${day.value}`}`);
    update();
  }

  async function update() {
    const isLatest = beginRequest();
    const request = { day: day.value, max_cases: MAX_CASES };
    const { tally, error } = await LaboratoryService.GetTally(request).catch((error) => ({ error }));
    if (!isLatest() || signal.aborted) return;
    if (tally && document.activeElement !== day) day.value = tally.day;
    fill(zone, tally && `${tally.day}, in ${tally.time_zone}`);
    fill(body, tally ? sections(tally) : h("div", { role: "alert" }, banner("warning", error.message)));
  }

  fill(root, h("div.sheet.quality", h("div.title-row", h("h1", "Tally"), zone, laboratorySystemLink(), h("label.choice", "Day", day)), body));
  await update();
}

function sections({ steps, reviewers, methylation_cases }) {
  const lists = steps.map((step) => step.missing > 0 && missingSection(step));
  return [
    h("div.steps", steps.map((step, index) => stepCard(step, lists[index]))),
    methylation_cases > 0 && h("p", `A methylation result was attached to ${counted(methylation_cases, "case")}.`),
    section(
      "Workload",
      "What each person signed on that day.",
      h(
        "div.list.numbers.workload",
        table(["Reviewer", ...Object.values(WORKLOAD), "First", "Last"], reviewers.map(workloadRow), "Nobody signed on that day."),
      ),
    ),
    lists,
  ];
}

function stepCard({ step, done, missing }, list) {
  const onclick = () => jumpTo(list);
  return h(
    "div.step",
    h("span.muted", capitalised(step)),
    h("b", number(done)),
    list ? h("button.quiet", { type: "button", onclick }, `${number(missing)} not ${step}`) : none("None missing"),
  );
}

function missingSection({ step, missing, cases }) {
  const list = h("div.list.missing");
  const draw = (count) =>
    fill(
      list,
      table(["Case", "Why", "Since", "Waiting"], cases.slice(0, count).map(missingRow)),
      count < cases.length
        ? h("p", h("button", { type: "button", onclick: () => draw(MAX_CASES) }, `Show ${number(cases.length - count)} more`))
        : missing > cases.length && none(`The command cytotriage tally lists all ${number(missing)}.`),
    );
  draw(FIRST_CASES);
  return section(`Not ${step}: ${number(missing)}`, "As things stand now, of the cases that had come by the end of that day.", list);
}

function missingRow({ case_id, name, reason, since }) {
  const isDeliveryProblem = [...STOPPED, "waiting", "two_patients"].includes(reason);
  const path = isDeliveryProblem ? "/laboratory-system" : case_id ? casePath(case_id) : "/scans/unmatched";
  return row(h("a", { href: `#${path}` }, h("bdi", name)), reasonBadge(reason), none(dateTime(since)), timeSince(since));
}

function workloadRow(each) {
  const times = [each.first_signed_at, each.last_signed_at].map((time) => dateTime(time, { zone: true }).slice(11));
  return row(h("bdi", each.reviewer), ...Object.keys(WORKLOAD).map((name) => number(each[name])), ...times);
}
