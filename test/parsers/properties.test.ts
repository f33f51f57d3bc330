import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { plainSpec } from "../../ladder/inventory/specs.ts";
import { judgeSaved } from "../../ladder/judge/saved/judge-saved.ts";
import { parseNcclTests } from "../../parsers/nccl-tests.ts";
import { outputOf, TOOLS } from "../support/outputs.ts";

const spec = plainSpec("hgx-h100");
const check = (arbitrary, property) => fc.assert(fc.property(arbitrary, property), { seed: 42, numRuns: 100 });
const values = ({ measurements }) => measurements.map(({ id, part, value }) => `${id} ${part} ${value}`);
const outputs = Object.fromEntries(TOOLS.map((tool) => [tool, outputOf(tool)]));

describe.each(TOOLS)("%s", (tool) => {
  const text = outputs[tool];
  const judge = (input) => judgeSaved(tool, input, spec);
  const clean = judge(text);

  test("healthy output passes", () => {
    expect([clean.verdict, clean.findings]).toEqual(["pass", []]);
  });

  test("CRLF, colours, padding and a banner change nothing", () => {
    check(
      fc.array(fc.constantFrom("\n", "\r\n", "  \n", "\x1b[0m\n\x1b[1;32m", "\r\r\n"), { minLength: 1 }),
      (endings) => {
        let at = 0;
        expect(values(judge(`Welcome!\n${text.replace(/\n/g, () => endings[at++ % endings.length])}`))).toEqual(
          values(clean),
        );
      },
    );
  });

  // A kernel log has no end by which a cut would show.
  if (tool !== "kernel-log")
    test("output that is cut off passes only if every value is still there", () => {
      check(fc.nat(text.length), (length) => {
        const cut = judge(text.slice(0, length));
        if (cut.verdict === "pass") expect(values(cut)).toEqual(values(clean));
      });
    });

  test("empty and foreign output could not be read", () => {
    const others = TOOLS.filter((other) => other !== tool).map((other) => outputs[other]);
    for (const input of ["", "\n", "{}", "[]", "null", "no such option", "\0\xff\xfe", ...others]) {
      for (const profile of [spec, undefined]) {
        expect(judgeSaved(tool, input, profile)).toMatchObject({
          verdict: "incomplete",
          findings: [{ observed: expect.stringContaining("could not read") }],
        });
      }
    }
  });

  test("damaged output never crashes it", () => {
    check(fc.tuple(fc.nat(text.length), fc.nat(400), fc.string()), ([at, length, junk]) => {
      expect(["pass", "fail", "incomplete"]).toContain(
        judge(text.slice(0, at) + junk + text.slice(at + length)).verdict,
      );
    });
  });
});

describe("an NCCL table", () => {
  const table = outputs.nccl.replace(/^.*NCCL INFO.*\n/gm, "");
  const rows = (text) => parseNcclTests(text).runs.map((run) => [run.rows, run.ranks, run.complete]);
  const pieces = (line) => /^(\s*\d+ +\d+ +float +sum +-1)((?: +\S+){4})(.*)$/.exec(line)?.slice(1) ?? [line];
  const RECORDS = [
    "",
    "gpu7:12:34 [0] NCCL INFO Connected all rings\n",
    "10-0-0-7:1:2 [3] NCCL INFO x\n",
    "\n[2026-01-02 03:04:05] n1:5:6 [0] ras/ras.cc:90 NCCL WARN Call to bind failed\n",
  ];

  test.each(["", "[1,0]<stdout>:", "[prterun-gpu1-77@1,0]<stdout>: "])(
    "with the tag %j and log lines inside its rows reads the same",
    (tag) => {
      check(fc.array(fc.constantFrom(...RECORDS), { minLength: 1 }), (records) => {
        let at = 0;
        const torn = table.split("\n").map((line) =>
          pieces(line)
            .map((piece, index) => (index ? records[at++ % records.length] : "") + tag + piece)
            .join(""),
        );
        expect(rows(torn.join("\n"))).toEqual(rows(table));
      });
    },
  );

  test("with srun's labels reads the same", () => {
    expect(rows(table.replace(/^/gm, " 0: "))).toEqual(rows(table));
  });
});
