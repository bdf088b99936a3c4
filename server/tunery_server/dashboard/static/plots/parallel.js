// Parallel coordinates, on a canvas: Plotly's own need `eval`. Dragging along an axis filters the whole page.

import { h, svg } from "../dom.js";
import { byMerit, hasFailed } from "../study/ranking.js";
import { trialOpener } from "./clicks.js";
import { colour } from "./figure.js";
import { shortLabels, widthOf } from "./labels.js";
import { sample } from "./marks.js";
import { panel } from "./panel.js";
import { scaleOf } from "./scales.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

const [TOP, BOTTOM, NARROWEST, GRIP] = [32, 36, 80, 14];
/** How far below its axis a line passes that has no value there. */
const ABSENT = 22;
const [LONGEST_LABEL, TICK_HEIGHT] = [24, 13];

/** Each with its scale, its labels, and the room that these need on its left. */
function columnsOf(view) {
  const metrics = view.metrics.filter((metric) => metric.objective && metric !== view.metric);
  const dimensions = [...view.parameters, ...metrics, view.metric];
  const names = shortLabels(
    dimensions.map(({ name }) => name),
    LONGEST_LABEL,
  );
  const half = (index) => (1.1 * widthOf([names[index] ?? ""])) / 2;
  return dimensions.map((dimension, index) => {
    const scale = scaleOf(dimension, view.all, dimension === view.metric ? view.log : dimension.log);
    const texts = shortLabels(
      scale.ticks.map(({ text }) => text),
      LONGEST_LABEL,
    );
    const ticks = scale.ticks.map((tick, place) => ({ ...tick, short: texts[place] }));
    const room = Math.max(widthOf([...texts, "none"]) + 22, half(index) + half(index - 1) + 14, index && NARROWEST);
    return { dimension, scale, ticks, name: names[index], room, overhang: half(index) + 14 };
  });
}

/** The axes are evenly spaced, but for those whose labels need more. If all need more, the plot scrolls. */
function layOut(columns, available, height) {
  const [first, ...rooms] = columns.map(({ room }) => room);
  const edge = Math.max(columns.at(-1).overhang, 30);
  const widthAt = (gap) => first + rooms.reduce((sum, room) => sum + Math.max(room, gap), 0) + edge;
  let gap = 0;
  while (widthAt(gap + 1) <= available) gap++;
  const length = height - TOP - BOTTOM;
  let x = 0;
  const axes = columns.map(({ scale, ...column }, index) => ({
    ...column,
    x: (x += index ? Math.max(column.room, gap) : first),
    y: (value) =>
      Number.isFinite(scale.share(value)) ? TOP + (1 - scale.share(value)) * length : TOP + length + ABSENT,
    value: (y) => scale.value(1 - (y - TOP) / length),
  }));
  return { axes, width: Math.floor(widthAt(gap)) };
}

function axisElement({ dimension, name, ticks, x, y }, lines, index, height, range) {
  const bottom = height - BOTTOM;
  const hasAbsent = lines.some((line) => line.ys[index] === bottom + ABSENT);
  const tick = (at, text) => svg("text.tick", { x: x - 7, y: at + 3.5 }, text);
  const [from, to] = range?.map((value) => Math.min(Math.max(y(value), TOP - 4), bottom + 4)) ?? [];
  return svg(
    "g",
    svg("text.name", { x, y: 15 }, svg("title", dimension.name), name),
    svg("line", { x1: x, x2: x, y1: TOP, y2: bottom }),
    ticks.map(({ value, short }) => [
      svg("line", { x1: x - 4, x2: x, y1: y(value), y2: y(value) }),
      tick(y(value), short),
    ]),
    hasAbsent && tick(bottom + ABSENT, "none"),
    range && svg("rect.range", { x: x - 5, y: to, width: 10, height: Math.max(from - to, 1), rx: 3 }),
    svg("rect.grip", { x: x - GRIP, y: TOP - 10, width: 2 * GRIP, height: bottom - TOP + 20, "data-axis": index }),
  );
}

/** Better trials are stronger in colour, by rank, so that one outlier does not make the rest look alike. */
function paint(canvas, axes, lines, view) {
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  const chosen = lines.filter((line) => line.chosen).map((line) => line.trial);
  const merit = new Map(byMerit(chosen, view).map((trial, index, { length }) => [trial, 1 - index / length]));
  const [faint, strong, best, failed] = ["line", "mark-succeeded", "best", "mark-failed"].map(colour);
  const density = Math.min(1, 8 / Math.sqrt(chosen.length));

  function styleOf({ trial, chosen }) {
    if (!chosen) return { layer: -1, color: faint, alpha: 0.3 };
    if (view.best.has(trial.number))
      return { layer: 2, color: best, alpha: 0.95, width: view.best.size > 1 ? 1.2 : 2.5 };
    if (hasFailed(trial)) return { layer: 0, color: failed, alpha: 0.3 * density };
    const level = merit.get(trial) ?? 0;
    return { layer: level, color: strong, alpha: density * (0.16 + 0.74 * level ** 3), dashed: trial.violation };
  }

  const styled = lines.map((line) => ({ ys: line.ys, ...styleOf(line) })).sort((a, b) => a.layer - b.layer);
  for (const { ys, color, alpha, width = 1.2, dashed } of styled) {
    Object.assign(context, { strokeStyle: color, globalAlpha: alpha, lineWidth: width });
    context.setLineDash(dashed ? [4, 3] : []);
    context.beginPath();
    axes.forEach(({ x }, index) => context.lineTo(x, ys[index]));
    context.stroke();
  }
}

/** With no more digits than a drag can mean, since the range goes into the address. */
function rounded(low, high) {
  const digits = (value) => Math.min(3 + Math.max(Math.floor(Math.log10(Math.abs(value) / (high - low))), 0), 17);
  return [low, high].map((value) => Number(value.toPrecision(digits(value) || 17)));
}

export function parallel(signal, { brushes }, choose) {
  const [canvas, overlay, hovered] = [h("canvas"), svg("svg"), svg("polyline.hovered")];
  const body = h(
    ".parallel",
    { role: "img", "aria-label": "Each trial as a line across its parameters and result" },
    canvas,
    overlay,
  );
  const open = trialOpener(overlay, signal);
  let [axes, lines] = [[], []];
  let current;
  let drag;
  /** A finger scrolls the page, except on the axis that it has tapped. This is that axis's index. */
  let armed;

  function arm(index) {
    armed = index;
    for (const grip of overlay.querySelectorAll(".grip")) grip.classList.toggle("armed", grip.dataset.axis === index);
    // Only a box's touch-action counts everywhere, and an SVG shape is none.
    body.classList.toggle("armed", index !== undefined);
  }

  function draw(view) {
    current = view;
    const columns = columnsOf(view);
    const tallest = Math.max(...columns.map(({ ticks }) => ticks.length));
    body.parentElement.style.minHeight = `${TOP + BOTTOM + TICK_HEIGHT * tallest}px`;
    const height = body.parentElement.clientHeight;
    let width;
    ({ axes, width } = layOut(columns, body.clientWidth, height));
    const chosen = new Set(view.trials);
    const { drawn, caption } = sample(view.trials, view);
    const rest = sample(
      view.all.filter((trial) => !chosen.has(trial)),
      view,
      500,
    ).drawn;
    lines = [...rest, ...drawn].map((trial) => ({
      trial,
      chosen: chosen.has(trial),
      ys: axes.map(({ dimension, y }) => y(dimension.at(trial))),
    }));
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    for (const layer of [canvas, overlay]) Object.assign(layer.style, { width: `${width}px`, height: `${height}px` });
    paint(canvas, axes, lines, view);
    overlay.replaceChildren(
      hovered,
      ...axes.map((each, index) => axisElement(each, lines, index, height, brushes.get(each.dimension.key))),
    );
    arm(armed);
    const how = matchMedia("(pointer: coarse)").matches ? "tap an axis, then drag" : "drag along an axis";
    const better = `${view.objective.sign < 0 ? "higher" : "lower"} ${view.objective.name}`;
    return { caption: `${caption || `${how} to filter`} · stronger lines have a ${better}` };
  }

  function place({ clientX, clientY }) {
    const box = overlay.getBoundingClientRect();
    return { x: clientX - box.left, y: Math.min(clientY - box.top, box.height) };
  }

  function nearest({ x, y }) {
    const right = axes.findIndex((each) => each.x >= x);
    if (right < 1) return null;
    const share = (x - axes[right - 1].x) / (axes[right].x - axes[right - 1].x);
    const distance = ({ ys }) => Math.abs(ys[right - 1] + share * (ys[right] - ys[right - 1]) - y);
    const near = lines.filter((line) => line.chosen && distance(line) < 6);
    return near.sort((a, b) => distance(a) - distance(b))[0];
  }

  function hover(line, event) {
    hovered.setAttribute("points", line ? axes.map(({ x }, index) => `${x},${line.ys[index]}`).join(" ") : "");
    overlay.classList.toggle("pointing", Boolean(line));
    if (line) showTooltip(line.trial, current, event);
    else hideTooltip();
  }

  function endDrag(event) {
    const [{ axis, from, mark }, to] = [drag, place(event).y];
    const { key } = axis.dimension;
    drag = null;
    mark.remove();
    if (event.type === "pointercancel") return;
    const range = () => rounded(axis.value(Math.max(from, to)), axis.value(Math.min(from, to)));
    choose(() => (Math.abs(to - from) < 3 ? brushes.delete(key) : brushes.set(key, range())));
  }

  let beganOnAxis = false;
  overlay.addEventListener("pointerdown", (event) => {
    const index = event.target.dataset.axis;
    beganOnAxis = index !== undefined;
    if (!beganOnAxis || event.button !== 0 || (event.pointerType === "touch" && index !== armed)) return;
    const axis = axes[index];
    drag = { axis, from: place(event).y, mark: svg("rect.range", { x: axis.x - 5, width: 10, rx: 3 }) };
    overlay.append(drag.mark);
    overlay.setPointerCapture(event.pointerId);
  });
  overlay.addEventListener("pointermove", (event) => {
    const point = place(event);
    hover(!drag && event.pointerType !== "touch" && !event.target.dataset.axis && nearest(point), event);
    drag?.mark.setAttribute("y", Math.min(drag.from, point.y));
    drag?.mark.setAttribute("height", Math.abs(drag.from - point.y));
  });
  for (const type of ["pointerup", "pointercancel"]) {
    overlay.addEventListener(type, (event) => {
      const isTap = !drag && type === "pointerup" && event.pointerType === "touch";
      arm(isTap ? event.target.dataset.axis : undefined);
      if (drag) endDrag(event);
    });
  }
  overlay.addEventListener("click", (event) => {
    const line = !beganOnAxis && nearest(place(event));
    if (line) open(current.study.name, line.trial.number);
  });
  overlay.addEventListener("pointerleave", () => hover(null));

  const made = panel("Parallel coordinates", body, signal, draw);
  made.element.classList.add("full-width");
  return made;
}
