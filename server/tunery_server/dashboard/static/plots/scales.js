// An axis of the parallel coordinates: from a dimension's values to 0..1 and back, with its ticks.

import { brief } from "../format.js";
import { extent } from "../study/dimensions.js";

const [MOST_TICKS, MOST_LABELS] = [10, 40];

function linearTicks(low, high, whole) {
  const rough = (high - low) / 5;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max([1, 2, 5, 10].find((factor) => factor * unit >= rough) * unit, whole ? 1 : 0);
  const first = Math.ceil(low / step - 1e-9);
  return Array.from(
    { length: Math.min(Math.floor(high / step + 1e-9) - first + 1, MOST_TICKS) },
    (_, index) => (first + index) * step,
  );
}

function logTicks(low, high, whole) {
  if (high / low < 8) return linearTicks(low, high, whole);
  const powers = linearTicks(Math.floor(Math.log10(low)), Math.log10(high), true);
  const ticks = powers.flatMap((power) =>
    (high / low < 300 ? [1, 2, 5] : [1]).map((factor) => Number(`${factor}e${power}`)),
  );
  return ticks.filter((tick) => tick >= low && tick <= high);
}

export function scaleOf({ labels, at, bounds = [], whole }, trials, log) {
  if (labels) {
    const every = Math.ceil(labels.length / MOST_LABELS);
    const ticks = labels.map((text, value) => ({ value, text })).filter(({ value }) => value % every === 0);
    return { share: (value) => (value + 0.5) / labels.length, value: (share) => share * labels.length - 0.5, ticks };
  }
  const [low, high] = extent([...bounds, ...trials.map(at)].filter((value) => !log || value > 0));
  if (!(low < high)) {
    const ticks = low === high ? [{ value: low, text: brief(low) }] : [];
    return { share: (value) => value - low + 0.5, value: (share) => low + share - 0.5, ticks };
  }
  const [there, back] = log ? [Math.log, Math.exp] : [Number, Number];
  const span = there(high) - there(low);
  return {
    share: (value) => (there(value) - there(low)) / span,
    value: (share) => back(there(low) + share * span),
    ticks: (log ? logTicks : linearTicks)(low, high, whole).map((value) => ({ value, text: brief(value, 8) })),
  };
}
