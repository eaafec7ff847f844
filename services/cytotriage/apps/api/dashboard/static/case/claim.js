import { CaseService } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { holdKeys } from "../lib/keys.js";
import { casePath, go, refresh, whileHere } from "../lib/router.js";
import { hasRole, mayReview, session } from "../lib/session.js";
import { banner, button, toast, toastError } from "../lib/widgets.js";

const RENEW_MS = 60_000;

let releasing = Promise.resolve();

export const otherClaimant = ({ claimed_by }) => (claimed_by === session.user.name ? undefined : claimed_by);

/** Claims and opens the next case. Returns whether there was one. */
export async function openNextCase() {
  try {
    const claiming = releasing.then(() => CaseService.ClaimNextCase());
    holdKeys(claiming);
    const { case_id } = await whileHere(claiming);
    if (case_id) await go(casePath(case_id));
    else toast("No case is waiting for you.");
    return Boolean(case_id);
  } catch (error) {
    toastError(error);
    return false;
  }
}

/**
 * Claims a case that awaits this reader while its page is in view, and releases it when the page is left.
 * Someone else's claim is shown in `notice`.
 */
export function holdClaim({ case: summary, step }, notice, signal) {
  const request = { case_id: summary.id };
  const holder = otherClaimant(summary);
  const endClaim = () => whileHere(CaseService.ReleaseCase({ ...request, claimed_by: holder })).then(refresh, toastError);
  function onHolder(words) {
    const ending = holder && hasRole("admin") && button("End the claim", endClaim);
    fill(notice, words && banner("warning", h("span", h("b", words), " You can look, but not sign."), ending));
  }
  if (holder) onHolder(`${holder} is reading this case.`);

  // The first signer does not claim the case by viewing it, since that would block the second reader.
  const isDue = summary.status === "to_read" || step === "reread" || (step === "countersign" && hasRole("pathologist"));
  if (!mayReview() || !isDue) return;
  let claiming = Promise.resolve();

  function claim() {
    if (document.hidden) return;
    // Wait for the last release, which may be of this same case.
    claiming = releasing
      .then(() => CaseService.ClaimCase(request))
      .then(
        () => onHolder(),
        (error) => error.code === "aborted" && onHolder(error.message),
      );
  }

  if (!holder) claim();
  const timer = setInterval(claim, RENEW_MS);
  document.addEventListener("visibilitychange", claim, { signal });
  signal.addEventListener("abort", () => {
    clearInterval(timer);
    // A claim that cannot be released lapses by itself.
    releasing = claiming.then(() => CaseService.ReleaseCase(request)).catch(() => {});
  });
}
