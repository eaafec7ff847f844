// One slide of a reading set, in the case page's gallery and viewer. Nothing on this page names a patient.

import { Review } from "../case/review.js";
import { showWorkspace } from "../case/workspace.js";
import { ReadingSetService } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { bindKeys } from "../lib/keys.js";
import { faultsInWords } from "../lib/quality.js";
import { go } from "../lib/router.js";
import { banner, button, callBadge, facts } from "../lib/widgets.js";
import { counted, number } from "../lib/words.js";
import { openCall } from "./call.js";
import { startTimer } from "./timer.js";
import { setPath, wayOf } from "./words.js";

export async function showReading({ root, params: { readingId }, signal }) {
  const reading = await ReadingSetService.GetReading({ reading_id: readingId });
  if (signal.aborted) return;
  const { analysis, round, is_open } = reading;
  const review = new Review({ ...analysis, readingId }, { isEditable: is_open });
  const timer = is_open && startTimer(readingId, signal);
  const call = () => openCall(reading, review, timer, signal);
  bindKeys("Reading", [is_open && { keys: ["s"], does: "Give your call", run: call }], signal);
  const workspace = h("div.workspace");
  root.classList.add("case");
  fill(
    root,
    h(
      "div.case-header",
      h("h1", is_open ? `${number(round.called + 1)} of ${number(reading.slides)}` : `Slide ${reading.number}`),
      readingFacts(reading),
      h(
        "div.actions",
        button("Back to the set", () => go(setPath(reading.set_id))),
        is_open && button("Give your call", call, { key: "s", kind: "primary" }),
      ),
    ),
    h(
      "div.case-banners",
      reading.comment && banner("info", h("span", h("b", "Comment: "), reading.comment)),
      analysis.faults.length > 0 && banner("warning", h("span", h("b", "Quality: "), faultsInWords(analysis))),
    ),
    workspace,
  );
  await showWorkspace(workspace, review, signal);
}

const readingFacts = ({ set_name, round, analysis, key_call, call }) =>
  facts([
    ["Reading set", h("bdi", set_name)],
    ["Reading", wayOf(round)],
    analysis.call && ["Machine call", [callBadge(analysis.call), ` ${counted(analysis.ds_cells, "cell")}`]],
    key_call && ["Key", callBadge(key_call)],
    call && [h("bdi", round.reader), callBadge(call)],
  ]);
