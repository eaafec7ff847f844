// A scored plate, and which of its samples go to which case.

import { MethylationService } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { methylationBadge, modelProvenance, remarks, scoreText, simulationBanner } from "../lib/methylation.js";
import { casePath } from "../lib/router.js";
import { banner, button, facts, none, statusBadge, table } from "../lib/widgets.js";
import { counted, dateTime, number } from "../lib/words.js";
import { openAttaching } from "./attach.js";
import { controlsBadge, runView } from "./run.js";
import { openDismissal, openWithdrawal } from "./withdraw.js";
import { ctText, MATCHES } from "./words.js";

export async function showPlate({ root, params }) {
  const reply = await MethylationService.GetPlate({ plate_id: Number(params.plateId) || 0 });
  const { summary, plate, can_open_cases } = reply;
  const attachable = ["new", "repeat", "withdrawn", can_open_cases && "no_case"];
  const samples = reply.matches.map((match, index) => {
    const { score } = plate.samples[index];
    // A plate that failed is usually run again, so its samples without a call start unticked.
    const isOffered = ["new", "repeat"].includes(match.state) && !match.dismissed;
    const checked = isOffered && (summary.status === "passed" || Boolean(score.call));
    const attributes = { type: "checkbox", checked, "aria-label": `Attach ${match.sample}`, onchange: update };
    return { ...match, score, box: attachable.includes(match.state) && h("input", attributes) };
  });
  const chosen = () => samples.filter(({ box }) => box.checked);
  const attaching = button("", () => openAttaching(summary.id, chosen()), { kind: "primary" });
  function update() {
    attaching.textContent = `Attach ${counted(chosen().length, "result")}`;
    attaching.disabled = !chosen().length;
  }
  update();

  const [attached, caseless] = ["attached", "no_case"].map((state) => samples.filter((each) => each.state === state));
  function chooseCaseless() {
    for (const { box } of caseless) box.checked = true;
    update();
  }
  const scores = new Map(samples.map(({ sample, score }) => [sample, score]));
  const { element, rows } = samplesTable(samples, plate, summary);
  fill(
    root,
    h(
      "div.sheet.plate",
      h(
        "div.title-row",
        h("h1", `Plate ${summary.id}: `, h("bdi", summary.file_name)),
        attached.length > 0 && button("Withdraw all", () => openWithdrawal(attached.map((each) => each.result_id))),
        samples.some(({ box }) => box) && attaching,
      ),
      simulationBanner(summary.model),
      facts([
        ["Controls", controlsBadge(summary.status)],
        ["Attached", `${number(attached.length)} of ${counted(samples.length, "sample")}`],
        ["Uploaded", `${dateTime(summary.uploaded_at)}, ${summary.uploaded_by}`],
      ]),
      unattachedPositives(samples),
      plate.runs.map((run) => [
        plate.runs.length > 1 && h("h2", h("bdi", run.name)),
        run.remarks.map(({ message }) => banner(run.status === "failed" ? "danger" : "warning", message)),
        runView(run, scores, (sample) => rows.get(sample)?.focus()),
      ]),
      caseless.length > 0 &&
        banner(
          "info",
          `${counted(caseless.length, "sample")} with no case. Come back once the case is imported or its slide scanned.`,
          can_open_cases && button("Choose all as self-collected", chooseCaseless),
        ),
      element,
      modelProvenance(summary.model),
    ),
  );
}

function unattachedPositives(samples) {
  const isOpen = ({ state, dismissed, warns }) => (state === "elsewhere" ? warns : state !== "attached" && !dismissed);
  const count = samples.filter((each) => each.score.call === "positive" && isOpen(each)).length;
  return count > 0 && banner("warning", h("b", `${counted(count, "positive result")} on no case yet.`));
}

function samplesTable(samples, { runs }, { id, model }) {
  const wells = runs.flatMap((run) => run.wells).filter((well) => well.role === "sample");
  const [markers, wellsOf] = [[...new Set(wells.map((well) => well.marker))], Map.groupBy(wells, (well) => well.sample)];

  function row({ sample, score, state, box, case_id, accession, case_status, warns, dismissed }) {
    const own = wellsOf.get(sample) ?? [];
    const cts = (marker) => own.filter((well) => well.marker === marker).map((well) => h("p", ctText(well)));
    return h(
      "tr",
      { tabindex: -1 },
      h("td", box),
      h("th", { scope: "row" }, h("bdi", sample), h("p.muted", [...new Set(own.map((w) => w.position))].join(" "))),
      h("td", methylationBadge(score.call), remarks(score)),
      h("td", score.score === undefined ? none() : scoreText(score.score, model)),
      h(
        "td",
        case_id && h("p", h("a", { href: `#${casePath(case_id)}` }, h("bdi", accession)), " ", statusBadge(case_status)),
        h(state === "elsewhere" ? "p.remark" : "p.muted", MATCHES[state]),
        dismissed && h("p.muted", "Marked as misnamed"),
        warns && button("Mark as misnamed", () => openDismissal(id, sample), { kind: "quiet" }),
      ),
      markers.map((marker) => h("td.ct", cts(marker))),
    );
  }

  const rows = new Map(samples.map((each) => [each.sample, row(each)]));
  const headings = ["Attach", "Sample", "Call", "Score", "Case", ...markers.map((marker) => `${marker} Ct`)];
  const scrolling = { tabindex: 0, role: "region", "aria-label": "Samples" };
  return { rows, element: h("div.list.samples", scrolling, table(headings, [...rows.values()], "No samples.")) };
}
