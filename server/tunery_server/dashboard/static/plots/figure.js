// Draws with Plotly.js, which is loaded when the first plot needs it. Its WebGL traces need `eval`, so all are SVG.

import { h } from "../dom.js";
import { clip, trialPath } from "../format.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

const CONFIG = { displayModeBar: false, showTips: false, typesetMath: false, doubleClick: "autosize" };
let loading;

function loadPlotly() {
  // As it loads, Plotly.js adds a style sheet for maps unless one with its hash as id is there. The content security
  // policy would refuse that sheet, and there are no maps here.
  const byId = Document.prototype.getElementById.bind(document);
  document.getElementById = (id) => (/^[0-9a-f]{64}$/.test(id) ? document.head : byId(id));
  return new Promise((onload, onerror) =>
    document.head.append(h("script", { src: "static/plotly.min.js", onload, onerror })),
  )
    .catch(() => {
      loading = null;
      throw new Error("Plotly.js did not load.");
    })
    .finally(() => delete document.getElementById);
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

export function figure(description, signal) {
  const element = h(".figure-box", { role: "img", "aria-label": description });
  let current;
  // While the trials are still coming. `draw` tries again, and reports a failure.
  (loading ??= loadPlotly()).catch(() => {});
  signal.addEventListener("abort", () => element.data && window.Plotly.purge(element));

  /** A point's trial is its `customdata`, or its trace's `meta`. */
  function listen() {
    const trialOf = ({ customdata, data }) => current.all?.[(customdata ?? data.meta) - 1];
    element.on("plotly_hover", ({ points: [point], event }) => {
      const onCurve = point.data.meta && [
        ["step", point.x],
        [current.metric.name, point.y],
      ];
      if (trialOf(point) && event) showTooltip(trialOf(point), current, event, onCurve);
    });
    element.on("plotly_unhover", hideTooltip);
    element.on("plotly_click", ({ points: [point] }) => {
      if (trialOf(point)) location.hash = trialPath(current.study.name, trialOf(point).number);
    });
  }

  async function draw(view, traces, layout) {
    await (loading ??= loadPlotly());
    if (signal.aborted) return;
    const isFirst = !current;
    current = view;
    const whole = {
      width: element.clientWidth,
      height: element.clientHeight,
      margin: { l: 60, r: 18, t: layout.showlegend ? 26 : 8, b: 42, autoexpand: false },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      font: { family: getComputedStyle(element).fontFamily, size: 11, color: colour("muted") },
      showlegend: false,
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
      hovermode: "closest",
      uirevision: true,
      ...layout,
    };
    await window.Plotly.react(
      element,
      traces.map((trace) => ({ hoverinfo: "none", ...trace })),
      whole,
      CONFIG,
    );
    if (isFirst && !signal.aborted) listen();
  }
  return { element, draw };
}
