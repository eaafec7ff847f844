// One run: its wells as they lie on the plate, and its controls.

import { h } from "../lib/dom.js";
import { table } from "../lib/widgets.js";
import { CALLS } from "../lib/words.js";
import { CONTROLS, ctText, ROLES } from "./words.js";

const SHAPES = [
  [8, 12],
  [16, 24],
];
// A mark and a name for each, so that colour is never the only sign.
const KINDS = {
  positive: ["+", "Positive"],
  negative: ["−", "Negative"],
  no_call: ["?", "No call"],
  control: ["C", "Control or standard"],
  failed: ["!", "Failed control"],
  omitted: ["×", "Omitted"],
};

export function controlsBadge(status) {
  return h(`span.badge.${{ passed: "good", failed: "danger" }[status] ?? "warning"}`, CONTROLS[status]);
}

/** `scores` is by sample. `onSample` is called with the name of a well's sample. */
export function runView(run, scores, onSample) {
  return h("div.run", wellMap(run, scores, onSample), h("div.list", controlsTable(run)));
}

function wellMap({ wells, controls }, scores, onSample) {
  const at = Map.groupBy(wells, (well) => well.position);
  const fits = ([rows, columns]) =>
    [...at.keys()].every((name) => /^[A-Z]\d+$/.test(name) && name[0] <= letter(rows - 1) && name.slice(1) <= columns);
  const shape = SHAPES.find(fits);
  if (!shape) return h("p.muted", "The file gives no positions on a 96- or 384-well plate.");
  const failed = new Set(controls.filter((each) => !each.passed).map((each) => each.sample));
  const [rows, columns] = shape.map((length) => Array.from({ length }, (_, index) => index));

  function cell(position) {
    const here = at.get(position);
    if (!here) return h("td", h("span.well"));
    const [{ sample, role }, score] = [here[0], scores.get(here[0].sample)];
    const ofControl = failed.has(sample) ? "failed" : "control";
    const kind = here.every((well) => well.omitted) ? "omitted" : ROLES[role] ? ofControl : (score?.call ?? "no_call");
    const title = [
      `${position}: ${sample} (${ROLES[role] ?? CALLS[score?.call] ?? "No call"})`,
      ...here.map((well) => `${well.marker} ${ctText(well)}`),
    ].join("\n");
    return h("td", { title, onclick: () => onSample(sample) }, mark(kind, score?.flags.length > 0));
  }

  const heading = (scope, text) => h("th", { scope }, text);
  const row = (index) =>
    h(
      "tr",
      heading("row", letter(index)),
      columns.map((column) => cell(`${letter(index)}${column + 1}`)),
    );
  const numbers = columns.map((column) => heading("col", column + 1));
  return h(
    "div.well-map",
    h("table", { "aria-label": "Wells" }, h("thead", h("tr", h("td"), numbers)), h("tbody", rows.map(row))),
    h(
      "ul.legend",
      Object.entries(KINDS).map(([kind, [, name]]) => h("li", mark(kind), name)),
      h("li", mark("", true), "Flagged"),
    ),
  );
}

const letter = (index) => String.fromCharCode(65 + index);
const mark = (kind, isFlagged) => h(`span.well${isFlagged ? ".flagged" : ""}`, { "data-well": kind }, KINDS[kind]?.[0]);

function controlsTable({ controls }) {
  const row = ([sample, checks]) => {
    const failed = checks.filter((each) => !each.passed);
    return h(
      "tr",
      h("th", { scope: "row" }, h("bdi", sample), h("p.muted", ROLES[checks[0].role])),
      h("td", controlsBadge(failed.length ? "failed" : "passed")),
      h(
        "td",
        failed.length
          ? failed.map(({ message }) => h("p", message))
          : [...new Set(checks.map(({ marker }) => marker))].join(", "),
      ),
    );
  };
  const bySample = [...Map.groupBy(controls, (each) => each.sample)];
  return table(["Control", "Result", "Checked"], bySample.map(row), "The plate has no controls.");
}
