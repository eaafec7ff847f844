// What must stay in view on every page: an ended session, and verdicts that the server refused.

import { fill, h } from "../lib/dom.js";
import { casePath, currentPath, go } from "../lib/router.js";
import { session, sessionEvents } from "../lib/session.js";
import { queueEvents } from "../lib/verdict-queue.js";
import { banner, button } from "../lib/widgets.js";
import { sentence } from "../lib/words.js";

export function showSessionAlerts() {
  let refusal;
  const showSaved = () => {
    go(refusal.caseId ? casePath(refusal.caseId) : currentPath());
    refusal = undefined;
    show();
  };
  const show = () =>
    fill(
      document.getElementById("alerts"),
      session.hasEnded &&
        banner(
          "danger",
          h(
            "span",
            h("b", "Your session has ended."),
            " Unsent verdicts are kept in this browser until you sign in again.",
          ),
          h("a", { href: "/sign-in" }, "Sign in"),
        ),
      refusal &&
        banner(
          "danger",
          h("span", h("b", "A verdict was not saved. "), sentence(refusal.message)),
          button("Show what is saved", showSaved),
        ),
    );
  sessionEvents.addEventListener("change", show);
  queueEvents.addEventListener("refused", (event) => {
    refusal = event.detail;
    show();
  });
}
