import fc from "fast-check";
import { expect, test } from "vitest";
import { Log } from "../../../ladder/record/log.ts";

const result = (node, measurements) => ({ kind: "result", gate: "p2p", node, recipe: "", ms: 0, measurements });

/** The lines that a writer stores, and the entries that another reader makes of them. */
function storeAndRead(entries) {
  const [writer, reader] = [new Log([]), new Log([])];
  const lines = entries.map((entry) => {
    const line = writer.format(entry, "now");
    for (const log of [writer, reader]) log.admit(log.expand(JSON.parse(line)));
    return line;
  });
  return { lines, read: reader.entries };
}

test("every measurement is read back as it was made, whatever it shares with earlier lines", () => {
  const few = (...values) => fc.constantFrom(...values);
  const measurement = fc.record(
    {
      id: few("a", "b"),
      value: few(0, 1, 54.2, "", "0", "yes", null),
      part: few(undefined, undefined, undefined, "GPU 0"),
      due: few(undefined, "x", "y"),
      note: few(undefined, "why"),
      moot: few(true),
    },
    { requiredKeys: ["id", "value"], noNullPrototype: true },
  );
  const entry = fc.oneof(
    { weight: 9, arbitrary: fc.array(measurement, { maxLength: 2 }).map((own) => result("n", own)) },
    { weight: 1, arbitrary: few({ kind: "end", interrupted: false }) },
  );
  const property = fc.property(fc.array(entry, { minLength: 20, maxLength: 40 }), (entries) => {
    expect(storeAndRead(entries).read).toEqual(
      entries.map((one, index) => ({ ...one, at: "now", attempt: 1, seq: index + 1 })),
    );
  });
  fc.assert(property, { seed: 1 });
});

test("a like node's line holds only what differs, and the rest is shared in memory", () => {
  const measured = (speed) => [
    { id: "p2p.access", value: "yes", part: "GPU 0" },
    { id: "p2p.one-way", value: speed, part: "GPU 0" },
  ];
  const { lines, read } = storeAndRead([result("n1", measured(380)), result("n2", measured(40))]);
  expect(lines[1]).toMatch(/"ms":0,"asLine":1,"except":\[\[1,40\]\]\}$/);
  expect(read[1].measurements[0]).toBe(read[0].measurements[0]);
});
