import { QualityService } from "../lib/api.js";
import { fill, h, requestTracker } from "../lib/dom.js";
import { constants, isBlinded } from "../lib/session.js";
import { banner } from "../lib/widgets.js";
import { number } from "../lib/words.js";
import { agreementSection } from "./agreement.js";
import { discordantSection } from "./discordant.js";
import { duration, jumpTo, NOT_ESTIMABLE } from "./parts.js";
import { scannersSection } from "./scanners.js";
import { turnaroundSection } from "./turnaround.js";

const WEEK_CHOICES = [4, 13, 26, 52, 104];
const MAX_DISCORDANT = 1000;

export async function showQuality({ root, params, signal }) {
  const heading = h("h1", "Quality");
  if (isBlinded()) {
    return fill(root, h("div.sheet", heading, banner("info", "This page shows the machine's calls. Switch Blinded off to see it.")));
  }
  const chosen = Number(params.weeks) || constants.default_quality_weeks;
  const choices = [...new Set([...WEEK_CHOICES, chosen])].sort((a, b) => a - b);
  const weeks = h("select", { onchange: choose }, choices.map((each) => h("option", { value: each, selected: each === chosen }, `${each} weeks`)));
  const until = h("input", { type: "date", min: "2000-01-01", max: "2999-12-31", value: params.until, onchange: choose });
  const [period, body] = [h("p.muted", { role: "status" }, "Loading…"), h("div.quality-body")];
  const beginRequest = requestTracker();

  function choose() {
    if (!until.validity.valid) return; // a year that is half typed
    // The period goes in the URL, so that Back from a case returns to it.
    history.replaceState(null, "", `#/quality/${weeks.value}${until.value && `/${until.value}`}`);
    update();
  }

  async function update() {
    const isLatest = beginRequest();
    body.setAttribute("aria-busy", "true");
    const { report, error } = await load({ weeks: Number(weeks.value), until: until.value }).catch((error) => ({ error }));
    if (!isLatest() || signal.aborted) return;
    body.setAttribute("aria-busy", "false");
    if (report && document.activeElement !== until) until.value = report.until;
    fill(period, report && `${report.since} to ${report.until}, in ${report.time_zone}`);
    fill(body, report ? sections(report) : h("div", { role: "alert" }, banner("warning", error.message)));
  }

  const controls = [h("label.choice", "Period", weeks), h("label.choice", "ending", until)];
  fill(root, h("div.sheet.quality", h("div.title-row", heading, period, controls), body));
  await update();
}

async function load(period) {
  const ask = (time_zone) => QualityService.GetQuality({ ...period, time_zone, max_discordant: MAX_DISCORDANT });
  // The server may not know the browser's name for its zone. The page says which one it shows.
  const inUtc = (error) => (error.message.includes("time zone") ? ask("UTC") : Promise.reject(error));
  return ask(Intl.DateTimeFormat().resolvedOptions().timeZone).catch(inUtc);
}

function sections(report) {
  const parts = [discordantSection, scannersSection, agreementSection, turnaroundSection].map((section) => section(report));
  const [discordant, scanners, , turnaround] = parts;
  const charts = report.scanners.flatMap((scanner) => scanner.charts).filter((chart) => chart.centre !== undefined);
  const signals = charts.flatMap((chart) => chart.points).filter((point) => point.signal).length;
  const unread = report.discordances[0].to_read_again;
  return [
    h(
      "div.headlines",
      headline("Possible false negatives to read again", number(unread), discordant, unread > 0),
      headline("Points outside their limits", charts.length ? number(signals) : NOT_ESTIMABLE, scanners, signals > 0),
      headline("Median time to a report", duration(report.to_report.median_s), turnaround),
      headline("Cases open now", number(report.open.reduce((sum, each) => sum + each.cases, 0)), turnaround),
    ),
    parts,
    report.notes.length > 0 && h("section", h("h2", "Notes on the data"), h("ul.notes", report.notes.map((note) => h("li", note)))),
    h("p.notice", "For research use. The command cytotriage study quality --out writes these figures as HTML, CSV and SVG."),
  ];
}

function headline(label, value, section, isAlarming) {
  const onclick = () => jumpTo(section);
  return h(`button.headline${isAlarming ? ".danger" : ""}`, { type: "button", onclick }, h("span.muted", label), h("b", value));
}
