import { StainingService } from "../lib/api.js";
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

/** Without `run`, a new one. */
export function openRun(run) {
  const name = textInput({ required: true, value: run?.name, readonly: Boolean(run) });
  const lot = textInput({ value: run?.reagent_lot });
  // Not single lines, where a barcode scanner's Enter would send the form.
  const [controls, accessions] = [1, 6].map((rows) => h("textarea", { rows: rows + 1, spellcheck: "false" }));

  async function save() {
    const slides = { controls: linesOf(controls), accessions: linesOf(accessions) };
    const { run_id, notes } = await StainingService.SaveRun({ name: name.value, reagent_lot: lot.value, version: run?.version, ...slides });
    await go(runPath(run_id));
    if (notes.length) openDialog({ title: "Saved. Please check", body: noteList(notes) });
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

  const counts = Object.entries({ Runs: preview.runs, Slides: preview.slides, Controls: preview.controls });
  openDialog({
    title,
    body: [
      name,
      facts(counts.map(([label, count]) => [label, h("span.figure", number(count))])),
      noteList(preview.notes),
      h("p.muted", "This is a preview. Nothing has changed yet."),
    ],
    submit: { label: "Import", run },
  });
}

export async function openPlace(scan, onDone) {
  const { runs } = await whileHere(StainingService.ListRuns({ page_size: 200 }));
  const names = new Set([scan.run?.name, ...runs.map((run) => run.name)].filter(Boolean));
  const options = [...names].map((value) => h("option", { value, selected: value === scan.run?.name }, value));
  const run = h("select", h("option", { value: "" }, "None"), options);
  const control = h("input", { type: "checkbox", checked: scan.is_control });
  const reason = textInput();
  const request = () => ({ scan_id: scan.id, version: scan.version, run: run.value, control: control.checked, reason: reason.value });
  openDialog({
    title: "The scan's staining run",
    body: [
      h("b", h("bdi", scan.file)),
      slideLabel(scan.id),
      field("Run", run, "Add a new one under Staining."),
      h("label.choice", control, "It is the run's control slide, and no patient's"),
      field("Reason", reason, "Needed if it leaves a run or a case. It goes in the audit trail."),
    ],
    submit: { label: "Save", run: () => StainingService.PlaceScan(request()).then(() => onDone()) },
  });
}
