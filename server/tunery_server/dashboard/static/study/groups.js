// The groups of trials that the buttons beside the filter pick. They are also the plots' legend.

import { TRIAL_STATES } from "../widgets.js";

export const GROUPS = new Map([
  ...TRIAL_STATES.map((state) => [state, { text: state, has: (trial) => trial.state === state }]),
  ["front", { text: "on the front", has: (trial, best) => best.has(trial.number) }],
  ["violating", { text: "outside the constraints", has: (trial) => Boolean(trial.violation) }],
]);
