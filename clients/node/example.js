// A tuning loop: `node example.js [TRIALS]`, for a manager started with `tunery serve`.
import { connect } from "tunery";

const client = await connect();
const study = await client.createStudy({
  name: "example",
  objective: { metric: "loss", goal: "minimize" },
  parameters: {
    x: { type: "float", min: -5, max: 5 },
    layers: { type: "int", min: 1, max: 4 },
    option: { type: "categorical", values: [null, true, 2, 0.5, "text", [1, 2], { depth: 3 }] },
  },
  algorithm: "tpe",
  early_stopping: { name: "threshold", settings: { max: 40 } },
  budget: { max_trials: 28 },
});

for (let left = Number(process.argv[2] ?? Infinity); left > 0; left--) {
  const trial = await study.suggest({ clientId: "node" });
  if (!trial) break;
  const { x, layers } = trial.parameters;
  for (let epoch = 1; epoch <= 3; epoch++) {
    const loss = (Number(x) - 2) ** 2 + (Number(layers) * 3) / epoch; // Your training goes here.
    if (await trial.report({ loss }, epoch)) break;
  }
  await trial.complete();
  console.log(`trial ${trial.number} ${trial.state}: ${JSON.stringify(trial.parameters)}`);
}
const best = await study.bestTrial();
if (best) console.log(`best: trial ${best.number}, loss=${best.metrics.loss}`);
await client.close();
