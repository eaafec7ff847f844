import { CaseService } from "../lib/api.js";
import { openDialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { base64Of } from "../lib/files.js";
import { whileHere } from "../lib/router.js";
import { constants } from "../lib/session.js";
import { banner, facts, field, none, table, textInput, toast } from "../lib/widgets.js";
import { counted, number, sentence, wordsOf } from "../lib/words.js";

export const SPREADSHEET_SUFFIXES = [".csv", ".tsv", ".txt", ".xlsx", ".xls"];
const CHANGES_SHOWN = 500;
const FIELDS = { hpv_genotypes: "HPV", self_collected: "Self-collected", other_patient: "Another patient" };

export const isSpreadsheet = (file) => SPREADSHEET_SUFFIXES.some((suffix) => file.name.toLowerCase().endsWith(suffix));

/** Shows what the file would change, and imports it only when told to. */
export async function openImport(file, onDone) {
  const [title, name] = ["Import cases", h("b", h("bdi", file.name))];
  let request, preview;
  try {
    const maxBytes = constants.max_import_bytes;
    if (file.size > maxBytes) throw new Error(`The file is larger than ${maxBytes / 1e6} MB.`);
    request = { file_name: file.name, content: await base64Of(file) };
    preview = await whileHere(CaseService.ImportCases({ ...request, dry_run: true }));
  } catch (error) {
    const hint = h(
      "p",
      "Nothing was imported. The file needs a column of accessions, and may have HPV genotypes, urgency, self-collection and the patient's details.",
    );
    return openDialog({ title, body: [name, banner("danger", error.message), hint] });
  }

  const reason = textInput();
  async function run() {
    const asShown = { version: preview.version, reason: reason.value };
    const { added, updated, kept } = await CaseService.ImportCases({ ...request, ...asShown });
    const left = kept > 0 && ` ${counted(kept, "signed case")} left unchanged.`;
    toast(`${counted(added, "case")} added, ${number(updated)} updated.`, left);
    onDone();
  }

  const counts = [
    ["New cases", preview.added],
    ["To update", preview.updated],
    preview.kept > 0 && ["Signed, and differing", preview.kept],
    ["Unchanged", preview.unchanged],
  ].filter(Boolean);
  openDialog({
    title,
    kind: preview.changes.length > 0 && "wide",
    body: [
      name,
      facts(counts.map(([label, count]) => [label, h("span.figure", number(count))])),
      preview.changes.length > 0 && changeTable(preview.changes),
      preview.kept > 0 &&
        field(
          `Reason to change ${counted(preview.kept, "signed case")}`,
          reason,
          "Without one, signed cases stay as they are. A case whose genotypes then contradict its report opens again.",
        ),
      h(
        "ul.notes",
        preview.notes.map((note) => h("li", sentence(note))),
      ),
      h("p.muted", "This is a preview. Nothing has changed yet."),
    ],
    submit: { label: "Import", run },
  });
}

const fieldName = ({ field }) => FIELDS[field] ?? wordsOf(field);
const isOtherPatient = ({ field }) => field === "other_patient";

/** Lists every change of patient or to a signed case, and then the first of the other changes. */
function changeTable(changes) {
  const isGrave = (change) => change.signed || isOtherPatient(change);
  const [grave, others] = [changes.filter(isGrave), changes.filter((each) => !isGrave(each))];
  const row = (change) =>
    h(
      "tr",
      h("th", { scope: "row" }, h("bdi", change.accession), " ", change.signed && h("span.badge.warning", "Signed")),
      h("td", isOtherPatient(change) ? h("span.badge.danger", fieldName(change)) : fieldName(change)),
      [change.old_value, change.new_value].map((value) => h("td", value ? h("bdi", value) : none())),
    );
  return h(
    "div.scrolling",
    { tabindex: 0, role: "region", "aria-label": "Changes" },
    table(["Case", "Field", "Now", "In the file"], [...grave, ...others.slice(0, CHANGES_SHOWN)].map(row)),
    others.length > CHANGES_SHOWN && h("p.muted", `And ${number(others.length - CHANGES_SHOWN)} more.`),
  );
}
