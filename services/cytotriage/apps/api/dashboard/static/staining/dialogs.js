import { StainingService, thenRedraw } from "../lib/api.js";
import { openDialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { base64Of } from "../lib/files.js";
import { slideLabel } from "../lib/label.js";
import { go, refresh, whileHere } from "../lib/router.js";
import { runPath } from "../lib/staining.js";
import { banner, facts, field, textInput, toast } from "../lib/widgets.js";
import { counted, number } from "../lib/words.js";

const linesOf = ({ value }) => value.split("\n").filter((line) => line.trim());
const noteList = (notes) => h("ul.notes", notes.map((note) => h("li", note)));

/** Opens the dialog that adds slides to `run`, or creates a run if none is given. */
export function openRun(run) {
  const name = textInput({ required: true, value: run?.name, readonly: Boolean(run) });
  const lot = textInput({ value: run?.reagent_lot });
  // Text areas, since a barcode scanner's Enter would submit the form from a one-line field.
  const [controls, accessions] = [1, 6].map((rows) => h("textarea", { rows: rows + 1, spellcheck: "false" }));

  async function save() {
    const slides = { controls: linesOf(controls), accessions: linesOf(accessions) };
    const request = { name: name.value, reagent_lot: lot.value, version: run?.version, ...slides };
    const { run_id, notes } = await StainingService.SaveRun(request).catch(showChange);
    await go(runPath(run_id));
    if (notes.length) openDialog({ title: "Saved. Please check", body: noteList(notes) });
  }

  // The dialog stays, since it may hold a rack of scanned barcodes.
  async function showChange(error) {
    if (!run || error.code !== "aborted") throw error;
    const now = await StainingService.GetRun({ run_id: run.id });
    run = now.run;
    [name.value, lot.value] = [run.name, run.reagent_lot];
    const listed = counted(now.listed.length, "slide");
    throw new Error(`Someone has changed the run, which now lists ${listed}. Check its name and lot, and save again.`);
  }

  openDialog({
    title: run ? "Add to the run" : "Add a staining run",
    body: [
      field("Name", name),
      field("Reagent lot", lot),
      field("Control slide", controls, "Its barcode. It may be scanned before or after."),
      field("Accessions", accessions, "One on each line."),
    ],
    submit: { label: "Save", run: save },
  });
}

/** Renames a run, or takes slides off its list. */
export function openCorrection(run, listed) {
  const [name, reason] = [textInput({ required: true, value: run.name }), textInput({ required: true })];
  const boxes = listed.map((value) => h("input", { type: "checkbox", value }));
  async function save() {
    const unlist = boxes.filter((box) => box.checked).map((box) => box.value);
    const request = { run_id: run.id, version: run.version, name: name.value, unlist, reason: reason.value };
    await thenRedraw(StainingService.CorrectRun(request), refresh);
    toast("The run is corrected.");
  }
  const choices = boxes.map((box) => h("label.choice", box, h("bdi", box.value)));
  openDialog({
    title: "Correct the run",
    body: [
      field("Name", name),
      boxes.length > 0 && h("fieldset", h("legend", "Take off its list"), h("div.scrolling", choices)),
      field("Reason", reason, "It goes in the audit trail."),
    ],
    submit: { label: "Save", run: save },
  });
}

export async function openRunImport(file) {
  const [title, name] = ["Import staining runs", h("b", h("bdi", file.name))];
  const request = { file_name: file.name, content: await base64Of(file) };
  let preview;
  try {
    preview = await whileHere(StainingService.ImportRuns({ ...request, dry_run: true }));
  } catch (error) {
    const hint = "Nothing was imported. The file needs columns of runs and accessions, and may have lots and controls.";
    return openDialog({ title, body: [name, banner("danger", error.message), h("p", hint)] });
  }

  async function run() {
    const { runs } = await StainingService.ImportRuns({ ...request, versions: preview.versions });
    await refresh();
    toast(`${counted(runs, "run")} imported.`);
  }

  const existing = Object.keys(preview.versions).sort();
  const counts = Object.entries({ Runs: preview.runs, Slides: preview.slides, Controls: preview.controls });
  openDialog({
    title,
    body: [
      name,
      facts(counts.map(([label, count]) => [label, h("span.figure", number(count))])),
      noteList(preview.notes),
      existing.length > 0 && [
        banner("warning", h("span", "These runs exist already: ", h("b", h("bdi", existing.join(", "))))),
        h(
          "label.choice",
          h("input", { type: "checkbox", required: true }),
          "The file's slides were stained in those very runs, and share their controls",
        ),
      ],
      h("p.muted", "This is a preview. Nothing has changed yet."),
    ],
    submit: { label: "Import", run },
  });
}

/** Opens the dialog that puts a scan in a run, `runName` at first. `asControl` makes it that run's control. */
export async function openPlace(scan, onDone, { runName = scan.run?.name, asControl = false } = {}) {
  const { runs } = await whileHere(StainingService.ListRuns({ page_size: 200 }));
  const names = new Set([runName, ...runs.map((run) => run.name)].filter(Boolean));
  const options = [...names].map((value) => h("option", { value, selected: value === runName }, value));
  const run = h("select", { required: asControl }, h("option", { value: "" }, asControl ? "Choose" : "None"), options);
  const control = h("input", { type: "checkbox", checked: asControl || scan.is_control });
  const reason = textInput();
  async function save() {
    const request = { run: run.value, control: control.checked, reason: reason.value };
    await thenRedraw(StainingService.PlaceScan({ scan_id: scan.id, version: scan.version, ...request }), onDone);
    const place = run.value ? ["run ", h("bdi", run.value)] : "no run";
    toast(`The scan is now ${control.checked ? "a control of" : "in"} `, place, ".");
  }
  openDialog({
    title: "The scan's staining run",
    body: [
      h("b", h("bdi", scan.file)),
      slideLabel(scan.id),
      field("Run", run, "Add a new one under Staining."),
      h("label.choice", control, "It is the run's control slide, and no patient's"),
      field("Reason", reason, "Needed if it leaves a run or a case. It goes in the audit trail."),
    ],
    submit: { label: "Save", run: save },
  });
}
