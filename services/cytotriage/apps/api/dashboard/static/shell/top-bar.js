import { AccessService, post } from "../lib/api.js";
import { openDialog } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { bindKeys } from "../lib/keys.js";
import { go, routerEvents } from "../lib/router.js";
import { hasRole, isBlinded, mayReview, session, sessionEvents } from "../lib/session.js";
import { flush, queueEvents, sendError, unsent } from "../lib/verdict-queue.js";
import { button, toastError } from "../lib/widgets.js";
import { counted } from "../lib/words.js";
import { openHelp } from "./help.js";
import { openPassword } from "./password.js";
import { clearSearch, focusSearch, searchForm } from "./search.js";

export function showTopBar(pages) {
  const allowed = pages.filter((page) => page.nav && hasRole(...page.roles));
  fill(
    document.getElementById("top-bar"),
    h("span.brand", h("img", { src: "/static/icon.svg", alt: "" }), "cytotriage"),
    navigation(allowed),
    allowed.length > 0 && searchForm(),
    mayReview() && [saveState(), blindedSwitch()],
    button("Keys", openHelp, { key: "?", kind: "quiet" }),
    h("span.user", { title: session.user.roles.join(", ") }, userName()),
    button("Log out", () => askToLogOut().catch(toastError), { kind: "quiet" }),
  );
  bindKeys("Everywhere", [
    { keys: ["/"], does: "Search", run: focusSearch },
    {
      keys: ["l"],
      does: "Worklist",
      run: () => {
        clearSearch();
        go("/worklist");
      },
    },
    { keys: ["?"], does: "These keys", run: openHelp },
  ]);
}

function userName() {
  const { password_step, user } = session;
  return password_step ? button(user.name, openPassword, { kind: "quiet", title: "Your password" }) : user.name;
}

function navigation(pages) {
  const element = h("nav", { "aria-label": "Main" });
  const unused = new Set(pages.filter((page) => page.isInUse));
  let current;
  const link = ({ nav, title }) =>
    h("a", { href: `#${nav}`, "data-key": nav, "aria-current": nav === current && "page" }, title);
  const draw = () => fill(element, pages.filter((page) => !unused.has(page) || page.nav === current).map(link));
  const ask = (page) => page.isInUse().then((isInUse) => isInUse && unused.delete(page) && draw());
  routerEvents.addEventListener("page", ({ detail: shown }) => {
    [...unused].filter((page) => page.nav === current).forEach(ask); // the visit may have put it in use
    current = shown?.nav ?? shown?.under;
    draw();
  });
  unused.forEach(ask);
  return element;
}

function saveState() {
  const element = h("span.save-state");
  const show = () => {
    const count = unsent().length;
    const state = !count ? "saved" : sendError || session.hasEnded ? "unsaved" : "saving";
    element.dataset.state = state;
    element.title = state === "unsaved" ? `${sendError?.message ?? ""} They are kept in this browser.` : "";
    element.textContent = { saved: "Saved", saving: "Saving", unsaved: `${counted(count, "verdict")} not sent yet` }[
      state
    ];
  };
  queueEvents.addEventListener("change", show);
  sessionEvents.addEventListener("change", show);
  show();
  return element;
}

function blindedSwitch() {
  // A reload leaves nothing in the page that the other mode had fetched.
  const flip = () => AccessService.SetBlinded({ blinded: !isBlinded() }).then(() => location.reload(), toastError);
  const disabled = hasRole("blinded");
  const title = disabled ? "An administrator keeps you blinded" : "Hides the machine's calls, counts and scores";
  const state = { role: "switch", "aria-checked": String(isBlinded()), title, disabled };
  return button("Blinded", flip, { kind: "quiet", ...state });
}

async function askToLogOut() {
  await flush();
  if (!unsent().length) return logOut();
  openDialog({
    title: "Log out with unsent verdicts?",
    body: h("p", `${counted(unsent().length, "verdict")} will stay in this browser until you next sign in here.`),
    submit: { label: "Log out", run: logOut },
  });
}

async function logOut() {
  location.assign(session.hasEnded ? "/sign-in" : (await post("/sign-out")).headers.get("Location"));
}
