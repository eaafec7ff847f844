import { fill, h } from "../lib/dom.js";
import { table } from "../lib/widgets.js";
import { counted, fixedPercent, number } from "../lib/words.js";
import { chartSvg } from "./chart.js";
import { NOT_ESTIMABLE, row, section } from "./parts.js";

export function scannersSection({ scanners, weeks, methods }) {
  if (!scanners.length) return section("Control charts", methods.charts, h("div.list", h("p.empty", "No scan of this period has a result.")));
  const key = [["band", "Limits"], ["centre", "Centre"], ["signal", "Outside the limits"]].map(([kind, text]) => h(`li.key-${kind}`, text));
  const cards = scanners.map((scanner) => scannerCard(scanner, weeks, methods));
  return section("Control charts", methods.charts, h("ul.chart-key", { "aria-hidden": "true" }, key), cards);
}

function scannerCard({ scanner, by_hand, scans, charts, lots }, weeks, methods) {
  const signals = charts.flatMap((chart) => chart.points).filter((point) => point.signal).length;
  const hasLimits = charts.some((chart) => chart.centre !== undefined);
  const steady = hasLimits ? h("span.badge", "Within limits") : h("span.muted", by_hand ? methods.by_hand : "Too few scans or weeks for limits.");
  const standing = signals ? h("span.badge.danger", `${counted(signals, "point")} outside the limits`) : steady;
  const name = by_hand ? "Submitted by hand" : scanner;
  const newLots = weeks.map((week) => lots.flatMap((each) => (each.first_week === week ? each.lot : [])).join(", "));
  const figures = h("div.numbers");
  const ontoggle = () => fill(figures, weeklyTable(charts, weeks));
  return h(
    "article.scanner",
    h("header", h("h3", h("bdi", name)), h("span.muted", counted(scans, "scan")), standing),
    h("div.charts", charts.map((chart) => chartFigure(chart, weeks, newLots))),
    lots.length > 0 && h("p.muted", "Reagent lots, each marked where it begins: ", h("bdi", lots.map(lotText).join("; "))),
    h("details", { ontoggle }, h("summary", "As a table", h("span.unseen", `: ${name}`)), figures),
  );
}

function chartFigure(chart, weeks, newLots) {
  const centre = chart.centre !== undefined && `centre ${valueText(chart, chart.centre)}`;
  const tally = chart.is_share && sampleText({ events: sumOf(chart, "events"), scans: sumOf(chart, "scans") });
  const signals = chart.points.flatMap(({ signal }, index) => (signal ? `${weeks[index]} ${signal} its limits` : []));
  const label = `${chart.title} by week. ${signals.join(", ") || "No signal"}. The table that follows has the figures.`;
  const tips = chart.points.map((point, index) => `${weeks[index]}: ${pointTexts(chart, point).join(", ")}`);
  const caption = h("figcaption", h("b", chart.title), h("small", [tally, centre].filter(Boolean).join(" · ")));
  return h("figure", caption, chartSvg(chart, weeks, label, tips, newLots));
}

function weeklyTable(charts, weeks) {
  const cell = (chart, point) => {
    const [value, ...details] = pointTexts(chart, point);
    return [h(point.signal ? "b.signal" : point.value === undefined ? "i.muted" : "span", value), details.map((text) => h("small", text))];
  };
  const rows = weeks.map((week, index) => row(week, ...charts.map((chart) => cell(chart, chart.points[index]))));
  return table(["Week", ...charts.map((chart) => chart.title)], rows.reverse());
}

function pointTexts(chart, point) {
  const value = point.value === undefined ? NOT_ESTIMABLE : valueText(chart, point.value);
  const limits = point.low !== undefined && `limits ${valueText(chart, point.low)} to ${valueText(chart, point.high)}`;
  return [point.signal ? `${value} (${point.signal})` : value, point.scans ? sampleText(point) : "no scans", limits].filter(Boolean);
}

const lotText = ({ lot, first_week, last_week, scans }) => `${lot}, ${first_week} to ${last_week}, ${counted(scans, "scan")}`;
const valueText = (chart, value) => (chart.is_share ? fixedPercent(value) : value.toFixed(3));
const sampleText = ({ events, scans }) => `${events === undefined ? "" : `${number(events)} of `}${counted(scans, "scan")}`;
const sumOf = (chart, name) => chart.points.reduce((sum, point) => sum + point[name], 0);
