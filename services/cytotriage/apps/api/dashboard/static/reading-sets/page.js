// One reading set: its readers' progress, and its slides and calls for whoever may see them.

import { ReadingSetService } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { bindKeys } from "../lib/keys.js";
import { casePath, go, refresh } from "../lib/router.js";
import { isBlinded } from "../lib/session.js";
import { banner, button, callBadge, facts, none, table, toastError } from "../lib/widgets.js";
import { counted, dateTime, number } from "../lib/words.js";
import { openClosing, openDeletion, openInvitation } from "./dialogs.js";
import { isOrganiser, KEYS, readingPath, wayOf } from "./words.js";

export async function showSet({ root, params, signal }) {
  const reply = await ReadingSetService.GetReadingSet({ set_id: Number(params.setId) || 0 });
  const { set, slides, possible_readers, may_see_report } = reply;
  const own = set.rounds.find((round) => round.next_reading_id);
  const read = () => go(readingPath(own.next_reading_id));
  bindKeys("Reading set", [own && { keys: ["n"], does: "Read the next slide", run: read }], signal);
  const mayChange = isOrganiser() && !set.closed_at;
  const mayDelete = isOrganiser() && (set.closed_at || !set.rounds.some((round) => round.called));
  const roundRows = set.rounds.map((round) => roundRow(round, set, mayChange));
  fill(
    root,
    h(
      "div.sheet.reading-set",
      h(
        "div.title-row",
        h("h1", h("bdi", set.name)),
        may_see_report && [
          h("a.button", { href: `/reading-sets/${set.id}/report.html`, target: "_blank" }, "Report"),
          h("a.button", { href: `/reading-sets/${set.id}/calls.csv`, download: true }, "Calls as CSV"),
        ],
        mayDelete && button("Delete", () => openDeletion(set)),
        mayChange && [
          button("Close the set", () => openClosing(set)),
          button("Invite a reader", () => openInvitation(set, possible_readers), { kind: !own && "primary" }),
        ],
      ),
      facts([
        ["Slides", number(set.slides)],
        ["Key", KEYS[set.key]],
        ["Made", [dateTime(set.created_at), " by ", h("bdi", set.created_by)]],
        ["State", set.closed_at ? `Closed ${dateTime(set.closed_at)}` : "Open. Its scans do not expire."],
      ]),
      own &&
        banner(
          "info",
          h("span", `You have ${counted(set.slides - own.called, "slide")} to read. Your calls change no case.`),
          button("Read the next slide", read, { key: "n", kind: "primary" }),
        ),
      h("h2", "Readers"),
      h("div.list", table(["Reader", "Reading", "Slides called", mayChange && "Actions"], roundRows, "Nobody is invited yet.")),
      h("h2", "Slides"),
      h("div.list", slideTable(set, slides)),
    ),
  );
}

function roundRow(round, set, mayChange) {
  const withdraw = () => ReadingSetService.WithdrawReader({ round_id: round.id }).then(refresh, toastError);
  const bar = h("progress", { value: round.called, max: set.slides, "aria-label": "Slides called" });
  return h(
    "tr",
    h("th", { scope: "row" }, h("bdi", round.reader)),
    h("td", wayOf(round)),
    h("td", bar, `${number(round.called)} of ${number(set.slides)}`),
    mayChange && h("td", !round.called && button("Withdraw", withdraw)),
  );
}

function slideTable(set, slides) {
  const headings = [
    "Slide",
    isOrganiser() && "Case",
    set.key && "Key",
    !isBlinded() && "Machine",
    ...set.rounds.map((round) => `${round.reader}, ${wayOf(round).toLowerCase()}`),
  ];
  const row = (slide) =>
    h(
      "tr",
      h("th", { scope: "row" }, slide.number),
      isOrganiser() && h("td", caseLink(slide)),
      set.key && h("td", callBadge(slide.key_call)),
      !isBlinded() && h("td", callBadge(slide.machine_call)),
      set.rounds.map((round) => h("td", readingCell(slide, round))),
    );
  const emptyText = set.slides ? "A reader sees the slides and the key once the set is closed." : "Every slide was erased.";
  return table(headings, slides.map(row), emptyText);
}

const caseLink = ({ case_id, scan_id, accession }) =>
  case_id ? h("a", { href: `#${casePath(case_id, scan_id)}` }, h("bdi", accession)) : none(`Scan ${scan_id.slice(0, 8)}`);

function readingCell({ readings, key_call }, round) {
  const reading = readings.find((each) => each.round_id === round.id);
  if (!reading) return none();
  return [
    h("a", { href: `#${readingPath(reading.id)}`, title: "Show the slide with these verdicts" }, callBadge(reading.call)),
    key_call && key_call !== reading.call && h("span.differs", " differs"),
    reading.comment && h("p.muted", reading.comment),
  ];
}
