// Builds elements. A string is always a text node, which is what keeps users' text from becoming markup.

const nodesOf = (children) =>
  children
    .flat(Infinity)
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : document.createTextNode(child)));

function build(element, classes, children) {
  element.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    // The content security policy refuses a style attribute.
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodesOf(children));
  return element;
}

/** `h("a.quiet", {href}, "text")`. The attributes may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag || "div"), classes, children);
}

export function svg(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
}

// A browser gives no click if what was pressed is gone by the release. So that stays, and its updates wait.
let pressed = null;
const deferred = new Map();

function release() {
  if (!pressed) return;
  pressed = null;
  // The click comes right after the release, in the same task.
  setTimeout(() => {
    const works = [...deferred.values()];
    deferred.clear();
    for (const work of works) work();
  });
}

// A menu, whether a select's or the context's, may swallow the release.
const press = ({ button, target }) => button === 0 && !target.closest?.("select") && (pressed = target);
addEventListener("pointerdown", press, true);
for (const type of ["pointerup", "pointercancel", "contextmenu"]) addEventListener(type, release, true);
addEventListener("pointermove", ({ buttons }) => buttons || release(), true);

/** Does the work now, or else once the pointer that presses on the element lets go. One work waits for each key. */
function unlessPressed(element, key, work) {
  deferred.delete(key);
  if (element.contains(pressed)) deferred.set(key, () => unlessPressed(element, key, work));
  else work();
}

export const released = (element) => new Promise((wake) => unlessPressed(element, wake, wake));

/**
 * Replaces only the children that look different, so that a live update takes away no focus, selection or click.
 * An element that is kept keeps its old listeners.
 */
export function fill(parent, ...children) {
  unlessPressed(parent, parent, () => replaceChanged(parent, nodesOf(children)));
  return parent;
}

function replaceChanged(parent, fresh) {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  fresh.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (!old.isEqualNode(node)) old.replaceWith(node);
  });
  while (parent.childNodes.length > fresh.length) parent.lastChild.remove();
  if (focused && !focused.isConnected) {
    const identity = (element) => element.dataset.key ?? element.getAttribute("href") ?? element.textContent;
    const heirs = [...parent.querySelectorAll("a, button")];
    heirs.find((each) => identity(each) === identity(focused))?.focus({ preventScroll: true });
  }
}
