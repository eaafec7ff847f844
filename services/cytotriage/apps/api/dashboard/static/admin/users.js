import { AccessService, thenRedraw } from "../lib/api.js";
import { openDialog } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { whileHere } from "../lib/router.js";
import { constants, session } from "../lib/session.js";
import { button, field, none, table, textInput, toastError } from "../lib/widgets.js";
import { capitalised, dateTime, percent } from "../lib/words.js";

const ROLES = {
  reviewer: "Reads and signs cases",
  pathologist: "Also countersigns",
  admin: "Manages users, and sees the audit trail",
  agent: "A program that submits slides and fetches reports",
  blinded: "Keeps a reader in blinded mode",
};

export async function showUsers({ root }) {
  const list = h("div.list");
  async function update() {
    const { users } = await AccessService.ListUsers();
    fill(
      list,
      table(
        ["Name", "On reports", "Roles", "Password", "Last seen", "API tokens", "Actions"],
        users.map((user) => userRow(user, update)),
      ),
    );
  }
  await update();
  const rules = `Positives ${session.countersign_positives ? "need" : "do not need"} a pathologist's countersignature. ${percent(session.reread_share)} of negatives are read again.`;
  const add = button("Add user", () => openUser(null, update), { kind: "primary" });
  fill(
    root,
    h(
      "div.sheet",
      h("div.title-row", h("h1", "Users"), add),
      list,
      h("p.notice", `${rules} Version ${session.software_version}.`),
    ),
  );
}

function userRow(user, update) {
  const action = (label, run, id = user.name) => button(label, run, { kind: "quiet", "data-key": `${label} ${id}` });
  const token = (each) =>
    h(
      "li",
      h("bdi", each.label),
      none(` until ${dateTime(each.expires_at).slice(0, 10)}`),
      action("Revoke", () => openRevoke(each, update), each.id),
    );
  return h(
    "tr",
    h("th", { scope: "row" }, h("bdi", user.name)),
    h("td", h("bdi", [user.full_name, user.title].filter(Boolean).join(", ") || none())),
    h("td", user.roles.join(", ") || none("Locked out")),
    h("td", user.has_password ? "Set" : none()),
    h("td.muted", dateTime(user.seen_at) || "Never"),
    h("td", user.tokens.length ? h("ul", user.tokens.map(token)) : none()),
    h(
      "td.row-actions",
      action("Edit", () => openUser(user, update)),
      user.roles.length > 0 && [
        action("Sign-in link", () => showLink(user).catch(toastError)),
        action("New token", () => openToken(user, update)),
      ],
    ),
  );
}

function openUser(user, update) {
  const name = textInput({ required: true, value: user?.name, readonly: Boolean(user) });
  const [fullName, title] = [user?.full_name, user?.title].map((value) => textInput({ value }));
  const boxes = Object.keys(ROLES).map((role) =>
    h("input", { type: "checkbox", value: role, checked: user?.roles.includes(role) }),
  );
  const choice = (box) => h("label.choice", box, h("b", capitalised(box.value)), none(ROLES[box.value]));
  function save() {
    const roles = boxes.filter((box) => box.checked).map((box) => box.value);
    const request = { name: name.value, version: user?.version, roles, full_name: fullName.value, title: title.value };
    return thenRedraw(AccessService.SetUser(request), update);
  }
  openDialog({
    title: user ? "Change a user" : "Add a user",
    body: [
      field("User name", name, "They sign in with it. With single sign-on, the e-mail address."),
      field("Full name", fullName, "Reports print it."),
      field("Title", title, "Such as Consultant pathologist."),
      h("fieldset", h("legend", "Roles"), boxes.map(choice)),
      h("p.muted", "A user with no role is locked out at once."),
    ],
    submit: { label: "Save", run: save },
  });
}

function openToken(user, update) {
  const label = textInput({ required: true });
  const days = h("input", { type: "number", min: 1, value: constants.default_token_days, required: true });
  async function create() {
    const { secret } = await AccessService.CreateToken({
      user: user.name,
      label: label.value,
      valid_days: days.valueAsNumber,
    });
    await update();
    dialog.element.close();
    showSecret("API token", secret, "It is shown only this once.");
  }
  const dialog = openDialog({
    title: `New token for ${user.name}`,
    body: [field("What it is for", label), field("Valid for (days)", days)],
    submit: { label: "Create", run: create },
  });
}

function openRevoke(token, update) {
  openDialog({
    title: "Revoke the token?",
    body: h("p", "Whatever uses ", h("b", h("bdi", token.label)), " is locked out at once."),
    submit: { label: "Revoke", run: () => AccessService.RevokeToken({ id: token.id }).then(update) },
  });
}

async function showLink(user) {
  const { url } = await whileHere(AccessService.CreateSignInLink({ user: user.name }));
  showSecret("Sign-in link", new URL(url, location).href, `Whoever opens it is signed in as ${user.name}, and can set a new password.`);
}

function showSecret(title, secret, warning) {
  const text = h("textarea.secret", { readonly: true, rows: 2 }, secret);
  openDialog({ title, body: field("Copy it now", text, warning) });
  text.select();
}
