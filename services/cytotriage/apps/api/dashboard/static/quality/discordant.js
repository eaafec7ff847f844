import { fill, h } from "../lib/dom.js";
import { casePath } from "../lib/router.js";
import { callBadge, none, Pager, table } from "../lib/widgets.js";
import { dateTime, number } from "../lib/words.js";
import { row, section } from "./parts.js";

const PAGE_ROWS = 8;
const HEADINGS = ["Accession", "Machine", "Signed", "By", "When", "Since then"];

export function discordantSection({ discordant, discordances, methods }) {
  const kinds = discordances.filter((each) => each.cases);
  const total = kinds.reduce((sum, each) => sum + each.cases, 0);
  const [list, pager] = [h("div.list.discordant"), new Pager(draw)];
  const onchange = () => {
    pager.reset();
    draw();
  };
  const option = ({ machine_call, call, cases, to_read_again }, index) =>
    h("option", { value: index }, `Machine ${machine_call}, signed ${call}: ${number(cases)}, with ${number(to_read_again)} to read again`);
  const kind = h("select", { "aria-label": "Kind of discordance", onchange }, h("option", { value: "" }, `Every kind: ${number(total)}`), kinds.map(option));
  const onlyUnread = h("input", { type: "checkbox", onchange });

  function draw() {
    const wanted = kinds[kind.value];
    const isOfKind = (each) => !wanted || (each.machine_call === wanted.machine_call && each.call === wanted.call);
    const cases = discordant.filter((each) => isOfKind(each) && (each.to_read_again || !onlyUnread.checked));
    const [start, end] = [Number(pager.token), Number(pager.token) + PAGE_ROWS];
    const empty = total ? "No such case is listed." : "No signed call differs from the machine's.";
    fill(list, table(HEADINGS, cases.slice(start, end).map(caseRow), empty), pager.controls(end < cases.length ? String(end) : ""));
  }

  draw();
  const cutShort = total > discordant.length && h("span.muted", `Only the first ${number(discordant.length)} are listed. Choose a shorter period.`);
  const filters = total > 0 && h("div.filters", kind, h("label.choice", onlyUnread, "Only those to read again"), cutShort);
  return section("Discordant cases", methods.discordant, filters, list);
}

function caseRow(each) {
  return row(
    h("a", { href: `#${casePath(each.case_id)}` }, h("bdi", each.accession)),
    callBadge(each.machine_call),
    callBadge(each.call),
    [h("bdi", each.reader), each.blinded && none(" (blinded)")],
    none(dateTime(each.signed_at)),
    sinceThen(each),
  );
}

function sinceThen({ call, second_reader, second_call, latest_call, to_read_again }) {
  if (second_reader) {
    return [h("bdi", second_reader), " signed ", callBadge(second_call), latest_call !== second_call && [" now ", callBadge(latest_call)]];
  }
  return [(latest_call !== call || !to_read_again) && ["Signed again as ", callBadge(latest_call), " "], to_read_again && h("b", "Nobody else has read it")];
}
