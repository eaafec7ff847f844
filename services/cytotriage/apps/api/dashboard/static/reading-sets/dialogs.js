import { ReadingSetService } from "../lib/api.js";
import { askReason, openDialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { base64Of } from "../lib/files.js";
import { go, refresh } from "../lib/router.js";
import { banner, field, textInput } from "../lib/widgets.js";
import { counted } from "../lib/words.js";
import { SPREADSHEET_SUFFIXES } from "../worklist/import.js";
import { KEYS, setPath } from "./words.js";

const select = (pairs) => h("select", pairs.map(([value, text]) => h("option", { value }, text)));

export function openNewSet() {
  const name = textInput({ required: true, maxlength: 100 });
  const key = select(Object.entries(KEYS));
  // A text area, since a barcode scanner's Enter would submit the form from a one-line field.
  const accessions = h("textarea", { rows: 6, spellcheck: "false" });
  const chooser = h("input", { type: "file", accept: SPREADSHEET_SUFFIXES.join() });

  async function save() {
    const [file] = chooser.files;
    const { set_id, notes } = await ReadingSetService.CreateReadingSet({
      name: name.value,
      key: key.value,
      slides: accessions.value.split("\n").filter((line) => line.trim()),
      ...(file && { file_name: file.name, content: await base64Of(file) }),
    });
    await go(setPath(set_id));
    if (notes.length) openDialog({ title: "Made. Please check", body: h("ul.notes", notes.map((note) => h("li", note))) });
  }

  openDialog({
    title: "Make a reading set",
    body: [
      field("Name", name, "Readers see it, so name no patient."),
      field("Key", key, "The calls that the readers are compared with."),
      field("Accessions", accessions, "One on each line."),
      field("Or a table", chooser, "With a column “accession”. For readings on glass, also a column “glass”."),
    ],
    submit: { label: "Make the set", run: save },
  });
}

export function openInvitation(set, possibleReaders) {
  const reader = select(possibleReaders.map((name) => [name, name]));
  const way = select([
    ["assisted", "Assisted: the machine's gallery and call"],
    ["unassisted", "Unassisted: only the slide"],
  ]);
  const request = () => ({ set_id: set.id, reader: reader.value, assisted: way.value === "assisted" });
  openDialog({
    title: "Invite a reader",
    body: [
      field("Reader", reader, "A reader sees no key and no report until the set is closed. That includes you."),
      field("Reading", way, "To compare the two ways, invite the same reader again when they have finished."),
    ],
    submit: { label: "Invite", run: () => ReadingSetService.InviteReader(request()).then(refresh) },
  });
}

export function openClosing(set) {
  const unread = set.rounds.reduce((sum, round) => sum + set.slides - round.called, 0);
  openDialog({
    title: "Close the set?",
    body: [
      unread > 0 && banner("warning", `The readers have ${counted(unread, "slide")} left to read.`),
      h("p", "Nobody can read it any more, and its readers see the key. Its scans can then expire. This cannot be undone."),
    ],
    submit: { label: "Close the set", run: () => ReadingSetService.CloseReadingSet({ set_id: set.id }).then(refresh) },
  });
}

export function openDeletion(set) {
  askReason({
    title: "Delete the set?",
    text: h("p", "Its readings and its report are deleted for good. No scan or case changes."),
    label: "Delete the set",
    run: (reason) => ReadingSetService.DeleteReadingSet({ set_id: set.id, reason }).then(() => go("/sets")),
  });
}
