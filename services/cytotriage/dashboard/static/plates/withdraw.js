import { MethylationService } from "../lib/api.js";
import { openDialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { refresh } from "../lib/router.js";
import { field, textInput, toast } from "../lib/widgets.js";
import { counted } from "../lib/words.js";

export function openWithdrawal(resultIds) {
  const reason = textInput({ required: true, autofocus: true });

  async function run() {
    const { withdrawn } = await MethylationService.WithdrawResults({ result_ids: resultIds, reason: reason.value });
    await refresh();
    toast(`${counted(withdrawn, "result")} withdrawn.`);
  }

  openDialog({
    title: `Withdraw ${counted(resultIds.length, "result")}`,
    body: [
      h("p", "A withdrawn result no longer counts. No signed report changes: its case opens again, to be amended."),
      field("Reason", reason, "It goes in the audit trail."),
    ],
    submit: { label: "Withdraw", run },
  });
}
