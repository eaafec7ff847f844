// Setting a password after a sign-in link, and changing it later.

import { AccessService } from "../lib/api.js";
import { openDialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { routerEvents } from "../lib/router.js";
import { constants, session } from "../lib/session.js";
import { banner, button, field, textInput, toast } from "../lib/widgets.js";

let offer;

/** After a sign-in link, offers a password above the first page. Call it once the router has started. */
export function offerPassword() {
  if (session.password_step !== "set") return;
  const why = session.user.has_password ? "Forgotten your password?" : "With a password, you need no link next time.";
  offer = h("section", { "aria-label": "Password" }, banner("info", why, button("Set a password", openPassword)));
  document.getElementById("alerts").after(offer);
  routerEvents.addEventListener("page", () => offer.remove(), { once: true });
}

export function openPassword() {
  const isChange = session.password_step === "change";
  const secret = (autocomplete, more) => h("input", { type: "password", autocomplete, required: true, ...more });
  const old = secret("current-password", { autofocus: isChange });
  const [fresh, again] = [secret("new-password", { autofocus: !isChange }), secret("new-password")];
  async function save() {
    if (fresh.value !== again.value) throw new Error("The two new passwords differ.");
    await AccessService.SetPassword({ password: fresh.value, old_password: old.value });
    session.password_step = "change";
    offer?.remove();
    toast(`Your password is set. Sign in as ${session.user.name}.`);
  }
  openDialog({
    title: isChange ? "Change your password" : "Set a password",
    body: [
      field("User name", textInput({ value: session.user.name, readonly: true, autocomplete: "username" })),
      isChange && field("Current password", old),
      field("New password", fresh, `At least ${constants.min_password_length} characters, such as a few unrelated words.`),
      field("Repeat it", again),
      h("p.muted", "You will be signed out in every other browser."),
    ],
    submit: { label: "Save", run: save },
  });
}
