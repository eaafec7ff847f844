/** Builds an element from "tag.class.class", optional attributes and children. Strings always become text. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
      else if (isPresent(value)) element.setAttribute(name, value === true ? "" : value);
    }
  }
  element.append(...present(children));
  return element;
}

/** Replaces the children. The focus stays on the control that has the same `data-key`. */
export function fill(container, ...children) {
  const key = container.contains(document.activeElement) && document.activeElement.dataset.key;
  container.replaceChildren(...present(children));
  if (key) container.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

/** Like `fill`, but leaves children that look the same alone, so that nothing flickers or loses the focus. */
export function refill(container, ...children) {
  const fresh = h("div", children);
  if (fresh.innerHTML !== container.innerHTML) fill(container, [...fresh.childNodes]);
}

/** Calls `task` now and after each pause until `signal` aborts, but not while the tab is hidden. */
export async function repeat(task, pauseMs, signal) {
  while (!signal.aborted) {
    if (!document.hidden) await task();
    await pause(pauseMs);
  }
}

/** Returns a function to call before each request. Its result tells whether that request is still the latest. */
export function requestTracker() {
  let started = 0;
  return () => {
    const own = ++started;
    return () => own === started;
  };
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

const isPresent = (value) => value !== undefined && value !== null && value !== false;
const present = (children) => children.flat(Infinity).filter((child) => isPresent(child) && child !== "");
