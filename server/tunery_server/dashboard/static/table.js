// A table to sort and page through. Only one page is in the document, so the number of rows hardly matters.

import { fill, h } from "./dom.js";
import { count } from "./format.js";

const PAGE = 50;
const collator = new Intl.Collator(undefined, { numeric: true });

const isBlank = (value) => value === undefined || value === "" || Number.isNaN(value);

/** An order as a query's values, such as {sort: "-name", page: 2}. What is `usual` is left out. */
export function orderToQuery({ key, sign, page }, usual = {}) {
  const isUsual = key === usual.key && sign === usual.sign;
  return { sort: !isUsual && (sign < 0 ? "-" : "") + key, page: page > 0 && page + 1 };
}

export function orderFromQuery(query, usual = {}) {
  const [, minus, key] = /^(-?)(.+)$/s.exec(query.get("sort") ?? "") ?? [];
  const page = /^[1-9]\d{0,8}$/.test(query.get("page")) ? query.get("page") - 1 : 0;
  return { ...usual, ...(key && { key, sign: minus ? -1 : 1 }), page };
}

const keyOf = (column) => column.key ?? column.title;

/** Numbers come before text. */
function compare(a, b) {
  const [isNumber, isOtherNumber] = [typeof a === "number", typeof b === "number"];
  return isNumber && isOtherNumber ? a - b : isOtherNumber - isNumber || collator.compare(a, b);
}

/** Whichever the direction, the column's higher tiers go after its lower ones, and blanks go last. */
export function sorted(rows, columns, { key, sign }) {
  const { value, tier = () => 0 } = columns.find((column) => column.value && keyOf(column) === key) ?? {};
  if (!value) return rows;
  const entries = rows.map((row) => ({ row, value: value(row), tier: tier(row) }));
  const byValue = (a, b) => (isBlank(a) || a === b ? 0 : sign * compare(a, b));
  entries.sort((a, b) => isBlank(a.value) - isBlank(b.value) || a.tier - b.tier || byValue(a.value, b.value));
  return entries.map(({ row }) => row);
}

/**
 * A column has a `title`, and a `value` to sort by or a `cell` to show or both. It may have a `key` where titles can
 * clash, a `kind` for its cells' class, `descending` for its first click, and a `tier` for each row. `order` is
 * {key, sign, page}. When the user sorts or turns a page, the table changes it in place and calls `onchange(order)`.
 */
export function table(label, order = { page: 0 }, onchange = () => {}) {
  const [head, body, foot] = [h("tr"), h("tbody"), h(".pager")];
  const grid = h("table", { "aria-label": label }, h("thead", head), body);
  const element = h(".table", h(".scroller", { tabindex: 0, role: "group", "aria-label": label }, grid), foot);
  let latest;
  let page = 0;

  function change(changes) {
    Object.assign(order, changes);
    update(...latest);
    onchange(order);
  }

  function heading(column) {
    const key = keyOf(column);
    const first = column.descending ? -1 : 1;
    const onclick = () => change({ key, sign: order.key === key ? -order.sign : first, page: 0 });
    const direction = order.key === key && (order.sign > 0 ? "ascending" : "descending");
    const text = column.value ? h("button", { type: "button", "data-key": key, onclick }, column.title) : column.title;
    return h(`th.${column.kind ?? ""}`, { scope: "col", "aria-sort": direction }, text);
  }

  function turn(text, by, possible) {
    const onclick = () => possible && change({ page: page + by });
    return h("button.quiet", { type: "button", "aria-disabled": !possible && "true", onclick }, text);
  }

  function update(columns, rows, classOf = () => "") {
    latest = [columns, rows, classOf];
    const pages = Math.ceil(rows.length / PAGE);
    // The rows may still be loading, so a page that is not there yet stays the wanted one.
    page = Math.max(Math.min(order.page, pages - 1), 0);
    const from = page * PAGE;
    const shown = sorted(rows, columns, order).slice(from, from + PAGE);
    const cell = (column, row) => h(`td.${column.kind ?? ""}`, (column.cell ?? column.value)(row));
    fill(head, columns.map(heading));
    fill(
      body,
      shown.map((row) =>
        h(
          `tr.${classOf(row)}`,
          columns.map((column) => cell(column, row)),
        ),
      ),
    );
    const range = h("span", `${count(from + 1)}–${count(from + shown.length)} of ${count(rows.length)}`);
    fill(foot, pages > 1 && [range, turn("Previous", -1, from > 0), turn("Next", 1, page < pages - 1)]);
    element.hidden = rows.length === 0;
  }

  // The whole row follows its first link, which is there for the keyboard.
  body.addEventListener("click", ({ target }) => {
    if (target.closest("a, button") || String(getSelection())) return;
    target.closest("tr")?.querySelector("a[href^='#']")?.click();
  });
  return { element, update };
}
