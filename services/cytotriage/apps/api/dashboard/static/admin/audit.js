import { AccessService } from "../lib/api.js";
import { fill, h, requestTracker } from "../lib/dom.js";
import { casePath } from "../lib/router.js";
import { field, none, Pager, table, textInput, toastError } from "../lib/widgets.js";
import { dateTime, wordsOf } from "../lib/words.js";

const LABELS = { actor: "User", accession: "Case", action: "Action", from: "From", to: "To" };

export async function showAudit({ root, memory }) {
  const list = h("div.list");
  const pager = new Pager(() => update().catch(toastError), memory);
  memory.filters ??= {};
  const chosen = memory.filters;
  const beginRequest = requestTracker();

  async function update() {
    const { from, to, withViews, ...words } = chosen;
    const filters = { ...words, since: midnight(from, 0), until: midnight(to, 1), changes_only: !withViews };
    const isLatest = beginRequest();
    const page = await AccessService.ListAuditEvents({ ...filters, page_token: pager.token });
    if (!isLatest()) return;
    fill(
      list,
      table(["Time", "User", "Action", "Case", "Detail"], page.events.map(eventRow), "No events."),
      pager.controls(page.next_page_token),
    );
  }

  function choose(name, value) {
    chosen[name] = value;
    pager.reset();
    pager.onTurn();
  }

  function filter([name, label]) {
    const attributes = { value: chosen[name], onchange: ({ target }) => choose(name, target.value.trim() || undefined) };
    const isDate = ["from", "to"].includes(name);
    return field(label, isDate ? h("input", { type: "date", max: "9998-12-31", ...attributes }) : textInput(attributes));
  }

  await update();
  const onchange = ({ target }) => choose("withViews", target.checked);
  const looks = h("label.choice", h("input", { type: "checkbox", checked: chosen.withViews, onchange }), "Show views too");
  const exporting = h("a.button", { href: "/audit.csv", download: "audit.csv" }, "Export all as CSV");
  fill(
    root,
    h(
      "div.sheet.audit",
      h("div.title-row", h("h1", "Audit trail"), exporting),
      h("div.filters", Object.entries(LABELS).map(filter), looks),
      list,
    ),
  );
}

/** Returns the start of a day in local time, in which the events are shown. */
function midnight(day, daysLater) {
  if (!day) return undefined;
  const time = new Date(`${day}T00:00`);
  time.setDate(time.getDate() + daysLater);
  return time.toISOString();
}

function eventRow({ at, actor, action, case_id, accession, file, description }) {
  return h(
    "tr",
    h("td.muted", dateTime(at, { seconds: true })),
    h("td", h("bdi", actor)),
    h("td", wordsOf(action)),
    h("td", case_id ? h("a", { href: `#${casePath(case_id)}` }, h("bdi", accession ?? "Erased")) : none()),
    h("td.muted", h("bdi", [file && `scan: ${file}`, description].filter(Boolean).join("; "))),
  );
}
