import { h } from "../lib/dom.js";
import { statusBadge, table } from "../lib/widgets.js";
import { number } from "../lib/words.js";
import { duration, orNotEstimable, row, section } from "./parts.js";

export function turnaroundSection({ to_analysis, to_report, open, methods }) {
  const stage = (name, { finished, unfinished, median_s, p90_s }) =>
    row(name, number(finished), number(unfinished), orNotEstimable(median_s, duration), orNotEstimable(p90_s, duration));
  const stages = [stage("The machine's result", to_analysis), stage("The first report", to_report)];
  const waiting = open.map(({ status, cases, longest_s }) =>
    row(h("a", { href: `#/worklist/${status}` }, statusBadge(status)), number(cases), duration(longest_s)),
  );
  return section(
    "Turnaround",
    methods.turnaround,
    h(
      "div.side-by-side",
      h("div.list.numbers", table(["From scanning to", "Finished", "Unfinished", "Median", "90th percentile"], stages)),
      h("div.list.numbers", table(["Open now", "Cases", "Longest wait"], waiting, "No case is open.")),
    ),
  );
}
