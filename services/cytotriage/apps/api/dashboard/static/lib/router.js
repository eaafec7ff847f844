import { h } from "./dom.js";
import { hasRole } from "./session.js";
import { clearToast, errorPage } from "./widgets.js";

/** Fires "page", with the page as its detail. */
export const routerEvents = new EventTarget();

export const casePath = (caseId, scanId) => `/cases/${caseId}${scanId ? `/${scanId}` : ""}`;
export const reportPath = (caseId, number) => `/cases/${caseId}/reports/${number}`;
export const currentPath = () => location.hash.slice(1);

// Each history entry's page state, for Back. The history itself holds only the key, since browsers write it to disk.
const memories = new Map();
let container, pages, leaving;

export function startRouter(element, allPages) {
  [container, pages] = [element, allPages];
  addEventListener("hashchange", refresh);
  refresh();
}

export function go(path) {
  if (path === currentPath()) history.replaceState(null, "");
  else history.pushState(null, "", `#${path}`);
  return refresh();
}

/** Settles as `promise` does, but never after the page has been left: a late reply must not act on the next page. */
export function whileHere(promise) {
  const { signal } = leaving;
  return promise.finally(() => signal.aborted && new Promise(() => {}));
}

export async function refresh() {
  leaving?.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  clearToast();
  const home = pages.find((page) => page.nav && hasRole(...page.roles));
  if (home && currentPath().length < 2) history.replaceState(null, "", `#${home.nav}`);
  const page = pages.find((each) => paramsOf(each));
  // Each page gets a new root, so that a page that was left while loading cannot draw over the next.
  const root = h("div.page", { tabindex: -1 });
  container.replaceChildren(root);
  document.title = `${page?.title ?? "Not found"} · cytotriage`;
  routerEvents.dispatchEvent(new CustomEvent("page", { detail: page }));
  if (!document.activeElement.matches("input")) root.focus();
  try {
    if (!home) throw new Error("Your roles do not allow you to use the dashboard.");
    if (!page) throw new Error("There is no such page.");
    if (!hasRole(...page.roles)) throw new Error("Your roles do not allow you to see this page.");
    await page.show({ root, params: paramsOf(page), signal, memory: memoryOfEntry() });
  } catch (error) {
    root.replaceChildren(errorPage(error.message, refresh));
    if (error instanceof TypeError) reportError(error);
  }
}

function memoryOfEntry() {
  if (!memories.has(history.state)) {
    history.replaceState(Math.random(), "");
    memories.set(history.state, {});
  }
  return memories.get(history.state);
}

function paramsOf(page) {
  const pattern = page.path.replace(/\/:(\w+)(\??)/g, "(?:/(?<$1>[\\w-]+))$2");
  const match = currentPath().match(`^${pattern}$`);
  return match && { ...match.groups };
}
