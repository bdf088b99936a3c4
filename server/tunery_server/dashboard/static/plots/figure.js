// Draws with Plotly.js, which is loaded when the first plot needs it. Its WebGL traces need `eval`, so all are SVG.

import { pause } from "../api.js";
import { h } from "../dom.js";
import { clip, stepName } from "../format.js";
import { DOUBLE_CLICK, trialOpener } from "./clicks.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

const CONFIG = {
  displayModeBar: false,
  showTips: false,
  typesetMath: false,
  doubleClick: "autosize",
  doubleClickDelay: DOUBLE_CLICK,
};
const PAUSE_AFTER_FAILURE = 2000;
let loading;

/** Tries until it has loaded, since the manager may be away for a while. */
async function loadPlotly() {
  // As it loads, Plotly.js adds a style sheet for maps unless one with its hash as id is there. The content security
  // policy would refuse that sheet, and there are no maps here.
  const byId = Document.prototype.getElementById.bind(document);
  document.getElementById = (id) => (/^[0-9a-f]{64}$/.test(id) ? document.head : byId(id));
  for (;;) {
    const script = h("script", { src: "static/plotly.min.js" });
    document.head.append(script);
    const { type } = await new Promise((wake) => (script.onload = script.onerror = wake));
    if (type === "load") break;
    script.remove();
    await pause(PAUSE_AFTER_FAILURE);
  }
  delete document.getElementById;
}

export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** Plotly reads tags and entities in every label. */
export const label = (text, most = 40) => clip(text, most).replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);

export function axis(title, { log, ...more } = {}) {
  return {
    title: { text: label(title), standoff: 8, font: { size: 11 } },
    ticklabelstandoff: 3,
    type: log ? "log" : "linear",
    gridcolor: colour("grid"),
    linecolor: colour("line"),
    zeroline: false,
    exponentformat: "e",
    minorloglabels: "complete",
    nticks: 7,
    // A zoom lasts through updates, but not into another metric or scale.
    uirevision: `${title} ${log}`,
    ...more,
  };
}

/**
 * Plotly spaces a log axis's ticks as if they were even, and puts 8, 9 and 10 on top of each other. Asked for about one
 * to a decade, it labels the powers of ten, and 2 and 5 only on a short axis.
 */
const logTickCount = ({ range: [low, high] = [0, 0] }) => Math.min(Math.max(Math.ceil(Math.abs(high - low)), 3), 7);

export function figure(description, signal) {
  const element = h(".figure-box", { role: "img", "aria-label": description });
  let current;
  const open = trialOpener(element, signal);
  const tickCounts = {};
  // While the trials are still coming.
  loading ??= loadPlotly();
  // Plotly would take a swipe for a zoom. Unseen by it, a swipe scrolls the page, and a tap still comes as a click.
  element.addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });
  signal.addEventListener("abort", () => element.data && window.Plotly.purge(element));

  const logAxes = (layout) => ["xaxis", "yaxis"].filter((name) => layout[name]?.type === "log");

  /** After each drawing and each zoom, since only then is the range known. */
  async function fitLogTicks() {
    for (const name of logAxes(element.layout ?? {})) {
      const nticks = (tickCounts[name] = logTickCount(element.layout[name]));
      if (nticks !== element.layout[name].nticks) await window.Plotly.relayout(element, `${name}.nticks`, nticks);
      if (signal.aborted) return;
    }
  }

  /** A point's trial is its `customdata`, or its trace's `meta`. */
  function listen() {
    const trialOf = ({ customdata, data }) => current.all?.[(customdata ?? data.meta) - 1];
    element.on("plotly_hover", ({ points: [point], event }) => {
      const onCurve = point.data.meta && [
        [stepName(current.study), point.x],
        [current.metric.name, point.y],
      ];
      if (trialOf(point) && event) showTooltip(trialOf(point), current, event, onCurve);
    });
    element.on("plotly_unhover", hideTooltip);
    element.on("plotly_click", ({ points: [point] }) => {
      if (trialOf(point)) open(current.study.name, trialOf(point).number);
    });
    element.on("plotly_relayout", fitLogTicks);
  }

  async function draw(view, traces, layout) {
    await loading;
    if (signal.aborted) return;
    const isFirst = !current;
    current = view;
    const whole = {
      width: element.clientWidth,
      height: element.clientHeight,
      margin: { l: 66, r: 18, t: layout.showlegend ? 26 : 8, b: 42, autoexpand: false },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      font: { family: getComputedStyle(element).fontFamily, size: 11, color: colour("muted") },
      showlegend: false,
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemclick: false, itemdoubleclick: false },
      hovermode: "closest",
      uirevision: true,
      ...layout,
    };
    for (const name of logAxes(whole)) whole[name] = { ...whole[name], nticks: tickCounts[name] ?? 3 };
    await window.Plotly.react(
      element,
      traces.map((trace) => ({ hoverinfo: "none", ...trace })),
      whole,
      CONFIG,
    );
    if (signal.aborted) return;
    if (isFirst) listen();
    await fitLogTicks();
  }
  return { element, draw };
}
