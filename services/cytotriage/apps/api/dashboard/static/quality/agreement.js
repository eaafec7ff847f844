import { h } from "../lib/dom.js";
import { table } from "../lib/widgets.js";
import { fixedPercent, number } from "../lib/words.js";
import { orNotEstimable, row, section } from "./parts.js";

const KINDS = {
  blinded: ["Blinded readings, against the machine", "Machine"],
  assisted: ["Assisted readings, against the machine", "Machine"],
  second: ["Readers against their second readers", "Second"],
};

export function agreementSection({ agreement, methods }) {
  const part = ([kind, [title, other]]) => {
    const headings = ["Reader", "Cases", "Same call", "Kappa", `${other} +, reader −`, `${other} −, reader +`, "One unsatisfactory"];
    const rows = agreement.filter((each) => each.kind === kind).map(readerRow);
    return [h("div.subtitle", h("h3", title), h("p.method", methods[kind])), h("div.list.numbers.agreement", table(headings, rows, "None in this period."))];
  };
  return section("Agreement", methods.agreement, Object.entries(KINDS).map(part));
}

function readerRow(each) {
  return row(
    each.reader === undefined ? "All readers" : h("bdi", each.reader),
    number(each.cases),
    withInterval(each.observed, fixedPercent),
    withInterval(each.kappa, (kappa) => (Math.round(100 * kappa) / 100).toFixed(2)),
    ...[each.only_other_positive, each.only_reader_positive, each.one_unsatisfactory].map(number),
  );
}

function withInterval({ estimate, low, high } = {}, format) {
  return [orNotEstimable(estimate, format), " ", h("small", low !== undefined && `${format(low)} to ${format(high)}`)];
}
