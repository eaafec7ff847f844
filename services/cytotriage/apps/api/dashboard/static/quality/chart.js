// One control chart. Its look comes from classes, since the content policy allows no inline style.

import { NOT_ESTIMABLE } from "./parts.js";

const [WIDTH, HEIGHT] = [420, 140];
const [LEFT, RIGHT, TOP, BOTTOM] = [40, WIDTH - 10, 9, HEIGHT - 22];
const WEEK_LABELS = 7;
const LOT_LABELS = 6;
const LEAST_SPAN = 0.04;

/** `tips` has a text for each week, and `lots` the reagent lots that began in it. */
export function chartSvg({ points, centre, is_share }, weeks, label, tips, lots) {
  const values = points.flatMap(({ value, low, high }) => [value, low, high]).filter((value) => value !== undefined);
  const ticks = ticksFor(values, is_share);
  const weekWidth = (RIGHT - LEFT) / weeks.length;
  const x = (index) => LEFT + (index + 0.5) * weekWidth;
  const y = (value) => BOTTOM - ((value - ticks[0]) / (ticks.at(-1) - ticks[0])) * (BOTTOM - TOP);
  const across = (kind, height) => svg("line", { class: kind, x1: LEFT, x2: RIGHT, y1: height, y2: height });
  const column = (index, top, bottom) => ({ x: x(index) - weekWidth / 2, width: weekWidth, y: top, height: bottom - top });
  const tickText = (tick) => (is_share ? `${Math.round(100 * tick)}%` : tick.toFixed(2));
  const weekStep = Math.ceil(weeks.length / WEEK_LABELS);
  const weekText = (week, index) => (weeks[index - weekStep]?.startsWith(week.slice(0, 4)) ? week.slice(5) : week);
  // A week without a value breaks the line.
  const stroke = ({ value }, index) => (value === undefined ? "" : `${points[index - 1]?.value === undefined ? "M" : "L"}${x(index)} ${y(value)}`);

  function lotMark(names, index) {
    const [left, isLate] = [x(index) - weekWidth / 2, index > weeks.length / 2];
    const row = lots.slice(0, index).filter(Boolean).length % 2;
    const name = { class: `lot-name${isLate ? " late" : ""}`, x: left + (isLate ? -3 : 3), y: TOP + 2 + 10 * row };
    const isNamed = lots.filter(Boolean).length <= LOT_LABELS;
    return [svg("line", { class: "lot", x1: left, x2: left, y1: 0, y2: BOTTOM }), isNamed && svg("text", name, names.slice(0, 14))];
  }

  function mark({ value, signal }, index) {
    if (!signal) return value !== undefined && svg("circle", { class: "point", cx: x(index), cy: y(value), r: Math.min(2.4, weekWidth / 3) });
    const height = value === undefined ? (signal === "above" ? TOP : BOTTOM) : y(value);
    return svg("path", { class: "signal", d: `M${x(index)} ${height}${signal === "above" ? "m0-6l5.5 10h-11z" : "m0 6l5.5-10h-11z"}` });
  }

  return svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label },
    points.map(({ low, high }, index) => low !== undefined && svg("rect", { class: "band", ...column(index, y(high), y(low)) })),
    values.length
      ? ticks.map((tick) => [across("grid", y(tick)), svg("text", { class: "tick", x: LEFT - 6, y: y(tick) + 3.5 }, tickText(tick))])
      : [across("grid", BOTTOM), svg("text", { class: "absent", x: (LEFT + RIGHT) / 2, y: HEIGHT / 2 }, NOT_ESTIMABLE)],
    weeks.map((week, index) => index % weekStep === 0 && svg("text", { x: x(index), y: HEIGHT - 4 }, weekText(week, index))),
    centre !== undefined && across("centre", y(centre)),
    svg("path", { class: "line", d: points.map(stroke).join("") }),
    lots.map((names, index) => names && lotMark(names, index)),
    points.map(mark),
    tips.map((tip, index) => svg("rect", { class: "tip", ...column(index, TOP, BOTTOM) }, svg("title", {}, tip))),
  );
}

/** Returns round numbers that span the values. For a share they start at zero. */
function ticksFor(values, isShare) {
  const least = isShare || !values.length ? 0 : Math.min(...values);
  const most = Math.max(...values, least + LEAST_SPAN);
  const step = [0.01, 0.02, 0.05, 0.1, 0.2, 0.25, 0.5, 1].find((each) => (most - least) / each <= 4) ?? Math.ceil(most / 4);
  const [first, last] = [Math.floor(least / step), Math.ceil(most / step)];
  return Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}
