import { StainingService } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { casePath, refresh } from "../lib/router.js";
import { controlBadge, controlFindings } from "../lib/staining.js";
import { banner, button, callBadge, facts, none, statusBadge, table, toastError } from "../lib/widgets.js";
import { counted, dateTime, sentence } from "../lib/words.js";
import { openRetry } from "../worklist/scan-dialogs.js";
import { openPlace, openRun } from "./dialogs.js";

export async function showRun({ root, params }) {
  const { run, control_scans, cases, awaited } = await StainingService.GetRun({ run_id: Number(params.runId) || 0 });
  const toAmend = cases.filter((each) => each.signed_call === "negative" && each.status !== "signed").length;
  const controlRows = control_scans.map((scan) => controlRow(scan, run.controls));
  fill(
    root,
    h(
      "div.sheet",
      h("div.title-row", h("h1", "Run ", h("bdi", run.name)), button("Add slides or a lot", () => openRun(run))),
      facts([
        ["Control", controlBadge(run.status)],
        ["Reagent lot", run.reagent_lot ? h("bdi", run.reagent_lot) : none("Not given")],
      ]),
      run.status === "failed" &&
        banner(
          "danger",
          h("span", "No slide of this run can be negative. "),
          toAmend > 0 && h("b", `${counted(toAmend, "negative report")} must be amended.`),
        ),
      h("h2", "Control slides"),
      h("div.list", table(["File", "Control", "Findings", "Actions"], controlRows, "None is scanned yet.")),
      h("h2", "Cases"),
      h("div.list", table(["Accession", "Status", "Machine call", "Released"], cases.map(caseRow), "None is scanned yet.")),
      awaited.length > 0 && h("p", h("b", "Listed, with no scan in this run: "), h("bdi", awaited.join(", "))),
    ),
  );
}

function controlRow(scan, controls) {
  const control = controls.find((each) => each.scan_id === scan.id);
  return h(
    "tr",
    h("th", { scope: "row" }, h("bdi", scan.file), h("p.muted", `${scan.scanner} · ${dateTime(scan.received_at)}`)),
    h("td", controlBadge(control.status)),
    h("td", controlFindings(control), scan.error && h("p", sentence(scan.error.message))),
    h(
      "td",
      h(
        "div.buttons",
        button("Analyse again", () => openRetry(scan, refresh)),
        button("Move or withdraw", () => openPlace(scan, refresh).catch(toastError)),
      ),
    ),
  );
}

const caseRow = ({ id, accession, status, machine_call, signed_call }) =>
  h(
    "tr",
    h("th", { scope: "row" }, h("a", { href: `#${casePath(id)}` }, h("bdi", accession))),
    h("td", statusBadge(status)),
    [machine_call, signed_call].map((call) => h("td", call ? callBadge(call) : none())),
  );
