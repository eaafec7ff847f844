import { MethylationService } from "../lib/api.js";
import { openDialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { refresh } from "../lib/router.js";
import { banner, facts, field, textInput, toast } from "../lib/widgets.js";
import { counted, number } from "../lib/words.js";

/** `chosen` are matches, each with its sample's `score`. */
export function openAttaching(plateId, chosen) {
  const inState = (...states) => chosen.filter(({ state }) => states.includes(state));
  const [repeats, caseless] = [inState("repeat", "withdrawn"), inState("no_case")];
  const signed = chosen.filter(({ case_status }) => case_status === "signed");
  const reason = textInput({ required: true });
  const names = (matches) => matches.map(({ sample }) => sample);

  async function run() {
    const { attached } = await MethylationService.AttachPlate({
      plate_id: plateId,
      samples: names(inState("new", "repeat", "withdrawn")),
      self_collected: names(caseless),
      reason: reason.value,
    });
    await refresh();
    toast(`${counted(attached, "result")} attached.`);
  }

  const count = (label, call) => [label, h("span.figure", number(chosen.filter((m) => m.score.call === call).length))];
  openDialog({
    title: `Attach ${counted(chosen.length, "result")}`,
    body: [
      facts([count("Positive", "positive"), count("Negative", "negative"), count("No call", undefined)]),
      signed.length > 0 && banner("warning", `${counted(signed.length, "signed case")} will open again, to be amended.`),
      repeats.length > 0 &&
        field(
          `Reason for ${counted(repeats.length, "repeat")}`,
          reason,
          "It is printed on their reports. An earlier result stands until it is withdrawn.",
        ),
      caseless.length > 0 &&
        h(
          "label.choice",
          h("input", { type: "checkbox", required: true }),
          `Open ${counted(caseless.length, "new case")} as self-collected. No slide will come.`,
        ),
    ],
    submit: { label: "Attach", run },
  });
}
