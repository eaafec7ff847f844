import { AccessService, apiEvents, callAs, suspendCalls } from "./api.js";

const SIGNED_IN_KEY = "cytotriage.signed-in";

/** GetSession's reply, and `hasEnded`. */
export const session = { hasEnded: false };
/** The server's limits, defaults and labels: `ServerConstants` in access.proto. Filled before any page is shown. */
export const constants = {};
/** Fires "change" when the session ends or resumes. */
export const sessionEvents = new EventTarget();

export const hasRole = (...roles) => roles.some((role) => session.user.roles.includes(role));
export const mayReview = () => hasRole("reviewer", "pathologist");
export const isBlinded = () => session.user.blinded;

export async function startSession() {
  apiEvents.addEventListener("unauthenticated", () => setEnded(true));
  Object.assign(session, await AccessService.GetSession());
  Object.assign(constants, session.constants);
  // Tabs share one cookie. When someone else signs in, this tab must not give verdicts or sign under their name.
  callAs(session.user.name);
  addEventListener("storage", ({ key, newValue }) => {
    if (key !== SIGNED_IN_KEY || !newValue) return;
    const { name, blinded } = JSON.parse(newValue);
    setEnded(name !== session.user.name);
    if (!session.hasEnded && blinded !== isBlinded()) location.reload();
  });
  const { name, blinded } = session.user;
  localStorage.setItem(SIGNED_IN_KEY, JSON.stringify({ name, blinded, at: Date.now() }));
}

function setEnded(hasEnded) {
  session.hasEnded = hasEnded;
  suspendCalls(hasEnded);
  sessionEvents.dispatchEvent(new Event("change"));
}
