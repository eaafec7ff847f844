import { StainingService } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { casePath, refresh } from "../lib/router.js";
import { hasRole } from "../lib/session.js";
import { controlBadge, controlFindings } from "../lib/staining.js";
import { banner, button, callBadge, facts, none, statusBadge, table, toastError } from "../lib/widgets.js";
import { counted, dateTime, sentence } from "../lib/words.js";
import { openRetry } from "../worklist/scan-dialogs.js";
import { openCorrection, openPlace, openRun } from "./dialogs.js";

export async function showRun({ root, params }) {
  const reply = await StainingService.GetRun({ run_id: Number(params.runId) || 0 });
  const { run, control_scans, cases, awaited, listed, unplaced_scans } = reply;
  const mayCorrect = run.status !== "failed" || hasRole("pathologist", "admin");
  const toAmend = cases.filter((each) => each.signed_call === "negative" && each.status !== "signed").length;
  const controlRows = control_scans.map((scan) => controlRow(scan, run.controls, mayCorrect));
  fill(
    root,
    h(
      "div.sheet",
      h(
        "div.title-row",
        h("h1", "Run ", h("bdi", run.name)),
        mayCorrect && button("Rename, or take slides off", () => openCorrection(run, listed)),
        button("Add slides or a lot", () => openRun(run)),
      ),
      facts([
        ["Control", controlBadge(run.status)],
        ["Reagent lot", run.reagent_lot ? h("bdi", run.reagent_lot) : none("Not given")],
      ]),
      run.status === "failed" &&
        banner(
          "danger",
          h("span", "No slide of this run can be negative. "),
          toAmend > 0 && h("b", `${counted(toAmend, "negative report")} must be amended.`),
          !mayCorrect && h("span", "If that is a mistake, a pathologist or an administrator can correct the run."),
        ),
      unplaced_scans.map((scan) => unplaced(scan, run)),
      h("h2", "Control slides"),
      h("div.list", table(["File", "Control", "Findings", "Actions"], controlRows, "None is scanned yet.")),
      h("h2", "Cases"),
      h("div.list", table(["Accession", "Status", "Machine call", "Released"], cases.map(caseRow), "None is scanned yet.")),
      awaited.length > 0 && h("p", h("b", "Listed, with no scan in this run: "), h("bdi", awaited.join(", "))),
    ),
  );
}

const unplaced = (scan, run) =>
  banner(
    "warning",
    h("span", "A scan of ", h("b", h("bdi", scan.accession)), " has no run: ", h("bdi", scan.file), "."),
    h("span.muted", `Received ${dateTime(scan.received_at)}`),
    button("It was stained in this run", () => openPlace(scan, refresh, { runName: run.name }).catch(toastError)),
  );

function controlRow(scan, controls, mayCorrect) {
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
        scan.can_retry && button("Analyse again", () => openRetry(scan, refresh)),
        mayCorrect && button("Move or withdraw", () => openPlace(scan, refresh).catch(toastError)),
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
