import { expect, test, vi } from "vitest";
import { takingTurns } from "../../../ladder/remote/turns.ts";

test("work waits for a turn, which ends with its work, its failure or its time", async () => {
  vi.useFakeTimers();
  const inTurn = takingTurns(1, 1000);
  const begun = [];
  const ends = {};
  const results = ["ends", "fails", "hangs", "last"].map((name) =>
    inTurn(() => new Promise((...both) => Object.assign(ends, { [name]: both }, begun.push(name)))).catch(String),
  );
  const after = async (ms) => (await vi.advanceTimersByTimeAsync(ms)) && begun.at(-1);
  expect(await after(999)).toBe("ends");
  ends.ends[0]("done");
  expect(await after(0)).toBe("fails");
  ends.fails[1]("broken");
  expect([await after(999), await after(1)]).toEqual(["hangs", "last"]);
  ends.hangs[0]("late");
  expect(await Promise.all(results.slice(0, 3))).toEqual(["done", "broken", "late"]);
  vi.useRealTimers();
});

test("after Ctrl-C nothing waits for a turn", async () => {
  const stop = new AbortController();
  const inTurn = takingTurns(1, 600_000, stop.signal);
  void inTurn(() => new Promise(() => {}));
  const waiting = inTurn(async () => "read");
  stop.abort();
  expect(await waiting).toBe("read");
});
