import { openDialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { boundKeys } from "../lib/keys.js";

const KEY_NAMES = {
  ArrowLeft: "←",
  ArrowRight: "→",
  ArrowUp: "↑",
  ArrowDown: "↓",
  Escape: "Esc",
  PageUp: "PgUp",
  PageDown: "PgDn",
};

export function openHelp() {
  const line = ({ keys, does }) =>
    h(
      "div",
      h(
        "dt",
        keys.map((key) => h("kbd", KEY_NAMES[key] ?? key)),
      ),
      h("dd", does),
    );
  const section = ({ title, bindings }) =>
    h("section", h("h3", title), h("dl", bindings.filter((each) => each.does).map(line)));
  const [everywhere, ...ofPage] = boundKeys();
  openDialog({
    title: "Keys",
    kind: ofPage.length > 1 ? "wide" : undefined,
    body: [
      h(
        "div.help",
        { tabindex: 0, role: "group", "aria-label": "Keys of this page" },
        [...ofPage, everywhere].map(section),
      ),
      h(
        "p.muted",
        "Press letters without Shift. Capitals and digits go to the search, so a barcode can be scanned on any page.",
      ),
    ],
  });
}
