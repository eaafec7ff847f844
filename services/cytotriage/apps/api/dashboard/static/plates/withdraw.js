import { MethylationService } from "../lib/api.js";
import { askReason } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { refresh } from "../lib/router.js";
import { toast } from "../lib/widgets.js";
import { counted } from "../lib/words.js";

export function openWithdrawal(resultIds) {
  async function run(reason) {
    const { withdrawn } = await MethylationService.WithdrawResults({ result_ids: resultIds, reason });
    await refresh();
    toast(`${counted(withdrawn, "result")} withdrawn.`);
  }

  askReason({
    title: `Withdraw ${counted(resultIds.length, "result")}`,
    text: h("p", "A withdrawn result no longer counts. No signed report changes: its case opens again, to be amended."),
    label: "Withdraw",
    run,
  });
}

export function openDismissal(plateId, sample) {
  askReason({
    title: "Mark the positive as misnamed",
    text: h(
      "p",
      "This positive is not from ",
      h("b", h("bdi", sample)),
      ", so that case will no longer be warned of it. Upload the corrected plate, or the right patient gets no result.",
    ),
    label: "Mark as misnamed",
    run: (reason) => MethylationService.DismissPositive({ plate_id: plateId, sample, reason }).then(refresh),
  });
}
