// Parallel coordinates, on a canvas: Plotly's own need `eval`. Dragging along an axis filters the whole page.

import { h, svg } from "../dom.js";
import { clip, trialPath } from "../format.js";
import { ranked } from "../study/dimensions.js";
import { colour } from "./figure.js";
import { sample } from "./marks.js";
import { panel } from "./panel.js";
import { scaleOf } from "./scales.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

const [TOP, BOTTOM, SIDE, NARROWEST, GRIP] = [32, 36, 72, 90, 14];
/** How far below its axis a line passes that has no value there. */
const ABSENT = 22;

function axesOf(view, width, height) {
  const metrics = view.metrics.filter((metric) => metric.objective && metric !== view.metric);
  const dimensions = [...view.parameters, ...metrics, view.metric];
  const length = height - TOP - BOTTOM;
  return dimensions.map((dimension, index) => {
    const scale = scaleOf(dimension, view.all, dimension === view.metric ? view.log : dimension.log);
    return {
      dimension,
      ticks: scale.ticks,
      x: SIDE + (index * (width - 2 * SIDE)) / (dimensions.length - 1),
      y: (value) =>
        Number.isFinite(scale.share(value)) ? TOP + (1 - scale.share(value)) * length : TOP + length + ABSENT,
      value: (y) => scale.value(1 - (y - TOP) / length),
    };
  });
}

function axisElement({ dimension, ticks, x, y }, lines, index, height, room, range) {
  const bottom = height - BOTTOM;
  const hasAbsent = lines.some((line) => line.ys[index] === bottom + ABSENT);
  const tick = (at, text) => svg("text.tick", { x: x - 7, y: at + 3.5 }, clip(text, 11));
  const [from, to] = range?.map((value) => Math.min(Math.max(y(value), TOP - 4), bottom + 4)) ?? [];
  return svg(
    "g",
    svg(
      "text.name",
      { x, y: 15 },
      svg("title", dimension.name),
      clip(dimension.name, Math.min(Math.floor(room / 7), 20)),
    ),
    svg("line", { x1: x, x2: x, y1: TOP, y2: bottom }),
    ticks.map(({ value, text }) => [
      svg("line", { x1: x - 4, x2: x, y1: y(value), y2: y(value) }),
      tick(y(value), text),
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
  const order = ranked(
    lines.map((line) => line.trial).filter((trial) => view.chosen.has(trial)),
    view.metric,
  );
  const merit = new Map(order.map((trial, index) => [trial, 1 - index / order.length]));
  const weight = ({ trial }) =>
    view.chosen.has(trial) ? (view.best.has(trial.number) ? 2 : (merit.get(trial) ?? 0)) : -1;
  const [faint, strong, best, failed] = ["line", "mark-succeeded", "best", "mark-failed"].map(colour);
  const density = Math.min(1, 8 / Math.sqrt(view.chosen.size > 1500 ? 1500 : view.chosen.size));
  for (const line of lines.toSorted((a, b) => weight(a) - weight(b))) {
    const level = weight(line);
    const isFailed = line.trial.state === "failed" || line.trial.state === "infeasible";
    context.strokeStyle = level === 2 ? best : level < 0 ? faint : isFailed ? failed : strong;
    context.globalAlpha = level === 2 ? 0.95 : level < 0 ? 0.3 : density * (isFailed ? 0.4 : 0.16 + 0.74 * level ** 3);
    context.lineWidth = level === 2 && view.best.size === 1 ? 2.5 : 1.2;
    context.beginPath();
    axes.forEach(({ x }, index) => context.lineTo(x, line.ys[index]));
    context.stroke();
  }
}

export function parallel(signal, brushes, changed) {
  const [canvas, overlay, hovered] = [h("canvas"), svg("svg"), svg("polyline.hovered")];
  const body = h(
    ".parallel",
    { role: "img", "aria-label": "Each trial as a line across its parameters and result" },
    canvas,
    overlay,
  );
  let [axes, lines] = [[], []];
  let current;
  let drag;

  function draw(view) {
    if (drag) return {};
    current = view;
    const width = Math.max(body.clientWidth, (view.parameters.length + view.study.spec.objectives.length) * NARROWEST);
    const height = body.clientHeight;
    const chosen = new Set(view.trials);
    const { drawn, caption } = sample(view.trials, view);
    const rest = sample(
      view.all.filter((trial) => !chosen.has(trial)),
      view,
      500,
    ).drawn;
    axes = axesOf(view, width, height);
    lines = [...rest, ...drawn].map((trial) => ({
      trial,
      chosen: chosen.has(trial),
      ys: axes.map(({ dimension, y }) => y(dimension.at(trial))),
    }));
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    for (const layer of [canvas, overlay]) Object.assign(layer.style, { width: `${width}px`, height: `${height}px` });
    paint(canvas, axes, lines, { ...view, chosen });
    const room = axes[1].x - axes[0].x;
    overlay.replaceChildren(
      hovered,
      ...axes.map((each, index) => axisElement(each, lines, index, height, room, brushes.get(each.dimension.key))),
    );
    return { caption: caption || "drag along an axis to filter" };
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

  overlay.addEventListener("pointerdown", (event) => {
    const axis = axes[event.target.dataset.axis];
    if (!axis) {
      const line = event.button === 0 && nearest(place(event));
      if (line) location.hash = trialPath(current.study.name, line.trial.number);
      return;
    }
    drag = { axis, from: place(event).y, mark: svg("rect.range", { x: axis.x - 5, width: 10, rx: 3 }) };
    overlay.append(drag.mark);
    overlay.setPointerCapture(event.pointerId);
  });
  overlay.addEventListener("pointermove", (event) => {
    const point = place(event);
    hover(!drag && !event.target.dataset.axis && nearest(point), event);
    drag?.mark.setAttribute("y", Math.min(drag.from, point.y));
    drag?.mark.setAttribute("height", Math.abs(drag.from - point.y));
  });
  overlay.addEventListener("pointerup", (event) => {
    if (!drag) return;
    const [{ axis, from }, to] = [drag, place(event).y];
    drag = null;
    if (Math.abs(to - from) < 3) brushes.delete(axis.dimension.key);
    else brushes.set(axis.dimension.key, [axis.value(Math.max(from, to)), axis.value(Math.min(from, to))]);
    changed();
  });
  overlay.addEventListener("pointercancel", () => {
    drag = null;
    made.update();
  });
  overlay.addEventListener("pointerleave", () => hover(null));

  const made = panel("Parallel coordinates", body, signal, draw);
  made.element.classList.add("wide");
  return made;
}
