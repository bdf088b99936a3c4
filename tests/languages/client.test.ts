// Run by test_languages.py, against the installed package and a real manager.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import * as grpc from "@grpc/grpc-js";
import { connect, type Spec } from "tunery";

const client = await connect();
after(() => client.close());

const spec = (name: string, more: Spec = {}): Spec => ({
  name,
  objective: { metric: "loss", goal: "minimize" },
  parameters: { x: { type: "float", min: 0, max: 1 } },
  algorithm: "random",
  ...more,
});

test("values keep their types, and times become plain ones", async () => {
  const values = [2n ** 62n + 1n, -3, 0, 1e300, "", false, [], {}];
  const budget = { max_duration: 90.5, parallel: 1 };
  const study = await client.createStudy(spec("values", { parameters: { x: { type: "categorical", values } }, budget }));
  const status = await study.status();
  assert.deepEqual(status.spec?.parameters.x?.values, values);
  assert.deepEqual([status.spec?.budget, status.limit, status.create_time instanceof Date], [{ ...budget, cost_metric: "" }, undefined, true]);
  const [first, second, third] = await study.suggestMany(3, { lease: null });
  await first.report({ loss: 0, other: NaN }, 0);
  assert.deepEqual([first.metrics, first.step], [{ loss: 0, other: NaN }, 0]);
  await Promise.all([first.complete(), second.fail(new Error("no")), third.infeasible()]);
  assert.deepEqual((await study.listTrials()).map(({ state }) => state), ["succeeded", "failed", "infeasible"]);
  assert.deepEqual([second.message, (await study.bestTrial())?.number], ["Error: no", 1]);
  assert.deepEqual([typeof first.seed, first.repeat_of, first.estimate.loss], ["number", undefined, { mean: 0, count: 1 }]);
  await client.call("StopStudy", { study: study.name });
  assert.deepEqual([(await study.wait()).state, await study.suggest()], ["stopped", undefined]);
  for await (const reply of client.stream("WatchStudy", { study: study.name })) {
    assert.equal(reply.trials.length, 3);
    break;
  }
});

test("a slip is refused by the types and at run time", async () => {
  // @ts-expect-error
  await assert.rejects(client.createStudy(spec("a", { budget: { maxTrials: 1 } })), /spec.budget.maxTrials: unknown key/);
  // @ts-expect-error
  await assert.rejects(client.createStudy(spec("a", { objective: { goal: "up" } })), /one of minimize, maximize/);
  // @ts-expect-error
  await assert.rejects(client.call("GetTrial", { trial: "1" }), /trial: expected a whole number/);
  await assert.rejects(client.getStudy("absent"), { name: "TuneryError", code: "NOT_FOUND" });
});

test("a lease is renewed, and closing gives its trial back", async ({ mock }) => {
  const other = await connect();
  const study = await other.createStudy(spec("leases"));
  mock.timers.enable({ apis: ["setInterval"] });
  const held = await study.suggest({ lease: 400 });
  mock.timers.tick(200_000); // test_languages.py counts the renewals.
  mock.timers.reset();
  const mine = await client.getStudy("leases");
  assert.equal((await mine.suggest())?.number, 2);
  await other.close();
  const again = await mine.suggest();
  assert.deepEqual([again?.number, again?.run], [held?.number, 2]);
});

test("a client that holds nothing waits for another's leased trial", async () => {
  const [holder, waiter] = await Promise.all([connect(), connect()]);
  const held = await holder.createStudy(spec("waiting", { budget: { max_trials: 1 } }));
  await held.suggest({ lease: 4000 });
  const study = await waiter.getStudy("waiting");
  assert.deepEqual([await held.suggest(), await study.suggest({ waitForLeases: false })], [undefined, undefined]);
  const next = study.suggest();
  await study.status();
  await holder.close();
  assert.equal((await next)?.run, 2);
  await waiter.close();
});

test("of several addresses, one that answers is used", async () => {
  const other = await connect(["127.0.0.1:0", process.env.TUNERY_ADDRESS!], { patience: 0 });
  assert.ok((await other.listStudies()).length);
  other.close();
});

test("an address whose TLS does not match is passed over", async () => {
  const other = await connect([`tls://${process.env.TUNERY_ADDRESS}`, process.env.TUNERY_ADDRESS!], { patience: 0 });
  assert.ok((await other.listStudies()).length);
  other.close();
});

test("a stream with no cursor does not start again at another address", async (context) => {
  const [server, same, empty] = [new grpc.Server(), (bytes: Buffer) => bytes, Buffer.alloc(0)];
  const breakOff = (call: any) => call.write(empty, () => call.emit("error", { code: grpc.status.UNAVAILABLE, details: "gone" }));
  server.register("/tunery.v1.ManagerService/ListStudies", (_: unknown, reply: any) => reply(null, empty), same, same, "unary");
  server.register("/tunery.v1.ManagerService/FetchOutputs", breakOff, same, same, "serverStream");
  const port = await new Promise((resolve) => server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (_, bound) => resolve(bound)));
  const other = await connect([`127.0.0.1:${port}`, `127.0.0.1:${port}`]);
  context.after(() => (other.close(), server.forceShutdown()));
  let count = 0;
  await assert.rejects(async () => {
    for await (const _ of other.stream("FetchOutputs", {})) assert.equal(++count, 1);
  }, { code: "UNAVAILABLE" });
});
