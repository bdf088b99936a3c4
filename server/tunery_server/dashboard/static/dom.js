// Builds elements. A string is always a text node, which is what keeps users' text from becoming markup.

const nodesOf = (children) =>
  children
    .flat(Infinity)
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : document.createTextNode(child)));

function furnish(element, classes, children) {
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
  return furnish(document.createElement(tag || "div"), classes, children);
}

export function svg(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
}

/**
 * Replaces only the children that look different, so that a live update takes away no focus, selection or click.
 * An element that is kept keeps its old listeners.
 */
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  const fresh = nodesOf(children);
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
  return parent;
}
