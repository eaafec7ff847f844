import { StainingService } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { acceptDrops, chooseFiles, oneAtATime } from "../lib/files.js";
import { bindKeys } from "../lib/keys.js";
import { refresh } from "../lib/router.js";
import { controlBadge, runPath } from "../lib/staining.js";
import { banner, button, none, Pager, table, toastError } from "../lib/widgets.js";
import { SPREADSHEET_SUFFIXES } from "../worklist/import.js";
import { openPlace, openRun, openRunImport } from "./dialogs.js";

const NO_RUNS = "No staining runs yet. Once there is one, a negative without a passed control needs a reason.";

export async function showRuns({ root, signal, memory }) {
  const list = h("div.list");
  const pager = new Pager(() => update().catch(toastError), memory);
  async function update() {
    const { runs, unplaced_controls, next_page_token } = await StainingService.ListRuns({ page_token: pager.token });
    const rows = table(["Run", "Reagent lot", "Control"], runs.map(runRow), NO_RUNS);
    fill(list, unplaced_controls.map(unplaced), rows, pager.controls(next_page_token));
  }
  await update();

  const take = oneAtATime("spreadsheet", (file) => openRunImport(file).catch(toastError));
  const commands = [
    { keys: ["i"], does: "Import runs", run: () => chooseFiles({ accept: SPREADSHEET_SUFFIXES.join() }, take) },
    { keys: ["a"], does: "Add a run", kind: "primary", run: () => openRun() },
  ];
  bindKeys("Staining", commands, signal);
  acceptDrops(root, take, signal);
  root.classList.add("staining");
  const actions = commands.map(({ keys, does, run, kind }) => button(does, run, { key: keys[0], kind }));
  fill(root, h("div.sheet", h("div.title-row", h("h1", "Staining runs"), actions), list));
}

const unplaced = (scan) =>
  banner(
    "warning",
    h("span", "The control slide ", h("b", h("bdi", scan.file)), " belongs to no run."),
    button("Choose its run", () => openPlace(scan, refresh, { asControl: true }).catch(toastError)),
  );

const runRow = ({ id, name, reagent_lot, status }) =>
  h(
    "tr",
    h("th", { scope: "row" }, h("a", { href: `#${runPath(id)}` }, h("bdi", name))),
    h("td", reagent_lot ? h("bdi", reagent_lot) : none()),
    h("td", controlBadge(status)),
  );
