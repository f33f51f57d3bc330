import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { XMLParser } from "fast-xml-parser";
import { beforeAll, describe, expect, test } from "vitest";
import { everyCheck, ladder, site } from "../support/cli.ts";
import { needs } from "../support/needs.ts";

const HOSTILE = '=1+1</script><img src=x onerror="document.title=1">]]>&amp;[a](http://x)';
const CUSTOMER = "株式会社 Ωμέγα Данные 한국";

const CHECK_ID = /\b(gpu|rail|nccl|p2p|copy|bios|unit|history|tool|rdma|baseline)\.[a-z]/g;

const pdfPages = (path) =>
  execFileSync("pdftotext", ["-layout", path, "-"], { encoding: "utf8" }).split("\f").slice(0, -1);
const read = (path) => readFileSync(path, "utf8");

describe("the reports of a failed run", needs("browser", "pdftotext"), () => {
  let reports;
  let digest;
  beforeAll(async () => {
    const faults = ["rail-half-rate@node03", "slow-pair@node02", "gdr-off@node01"];
    const { run, patch, out } = await site({
      size: 5,
      faults,
      customer: CUSTOMER,
      supplier: HOSTILE,
      ticket: "../DEL 7",
      paper: "Letter",
    });
    patch("node04", "root/sys/class/dmi/id/bios_version", HOSTILE);
    await run("--keep-going", "--note", `${HOSTILE}\x1b[2J`);
    reports = (await ladder("report", out, "--json")).json.reports;
    digest = execFileSync("sha256sum", ["evidence.sha256"], { cwd: out, encoding: "utf8" }).slice(0, 64);
  });

  test("page 1 stands alone, and every page is numbered and marked", () => {
    const pages = pdfPages(reports.pdf);
    for (const text of [
      "demo-hgx-h100",
      "株式会社",
      "Ωμέγα Данные",
      "../DEL 7",
      "Revision 2",
      "Failed",
      "4 of 5 nodes failed",
      "200 Gb/s",
      "at least 400 Gb/s",
      "Not tested",
      "Time under load",
      "node[01-04]",
      "Accept with exceptions",
      "For the customer",
      digest,
    ]) {
      expect(pages[0]).toContain(text);
    }
    expect(pages[0]).toMatch(
      /5 +0 +40 +0 +4 +0\s+nodes ordered +nodes accepted +GPUs ordered +GPUs accepted +repairs open/,
    );
    expect(pages[0]).toMatch(/Network rails .*Failed +3 of 5/);
    expect(pages[0].replaceAll(HOSTILE, "").match(CHECK_ID)).toBeNull();
    expect(pages[0]).not.toContain("more, on the next pages");
    expect(pages[1]).toMatch(/^\s*simulated\s+Open faults and findings/);
    for (const [index, text] of pages.entries())
      expect(text).toMatch(new RegExp(`simulated.*Report \\w{8}-r2\\s+page ${index + 1} of ${pages.length}`, "s"));
    for (const text of [
      "R01 U22",
      "mlx5_4 (0000:9b:00.0)",
      "Reseat or replace the cable",
      "via NET/IB/",
      "Rate: 200",
      "Origin: ",
      "Jobs behind it",
    ])
      expect(pages.join("")).toContain(text);
    expect(reports.pdf).toMatch(/\/r002\/demo-hgx-h100_DEL-7_acceptance_\w{8}-r2_fail\.pdf$/);
  });

  test("the PDF has its paper, bookmarks and repeated table headers", () => {
    expect(execFileSync("pdfinfo", [reports.pdf], { encoding: "utf8" })).toContain("(letter)");
    expect(execFileSync("pdftohtml", ["-stdout", "-xml", "-i", reports.pdf], { encoding: "utf8" })).toMatch(
      /<item page="2">Open faults and findings/,
    );
    expect(pdfPages(reports.pdf).filter((text) => /Check +Measured +Limit/.test(text)).length).toBeGreaterThan(1);
  });

  test("the slowest pair has one figure wherever it is given", () => {
    const text = pdfPages(reports.pdf).join("");
    const { findings } = JSON.parse(read(reports.json));
    const slowest = everyCheck({ findings }).find(({ check }) => check === "nccl.pair-busbw").observed;
    expect([`slowest ${slowest} GB/s`, `lowest ${slowest} GB/s`].filter((figure) => !text.includes(figure))).toEqual(
      [],
    );
  });

  test("the exports say the same, and hold no formula or markup", () => {
    expect(JSON.parse(read(reports.json))).toMatchObject({
      verdict: "fail",
      digest,
      nodes: { failed: ["node01", "node02", "node03", "node04"] },
    });

    const suites = new XMLParser({ ignoreAttributes: false }).parse(read(reports.junit), true).testsuites.testsuite;
    expect(suites[0].testcase[3].failure["@_message"]).toContain(HOSTILE);
    expect(suites[3]).toMatchObject({ "@_name": "ibstat", "@_tests": "5", "@_failures": "1", "@_errors": "1" });

    const [measurements, assets] = [reports.measurements, reports.assets].map((path) =>
      parse(read(path), { columns: true, bom: true }),
    );
    expect(measurements).toContainEqual(
      expect.objectContaining({ node: "node03", check: "rail.rate", value: "200", unit: "Gb/s", outcome: "fail" }),
    );
    expect(assets.filter(({ kind, serial }) => kind === "GPU" && serial)).toHaveLength(40);
    expect([...measurements, ...assets].flatMap(Object.values).filter((cell) => /^[=+@]/.test(cell))).toEqual([]);

    const markdown = read(reports.markdown);
    expect([
      markdown.includes("Rail rate on node03"),
      /[^\\](<img|\]\()/.test(markdown),
      markdown.length < 5000,
    ]).toEqual([true, false, true]);
    for (const path of Object.values(reports).filter((one) => one !== reports.pdf))
      expect(read(path)).not.toContain("\x1b");
  });
});

const firstPageOf = async (out, ...args) =>
  pdfPages((await ladder("report", out, "--json", ...args)).json.reports.pdf)[0];

test(
  "a healthy cluster of 64 nodes takes at most 8 pages before the appendices",
  needs("browser", "pdftotext"),
  async () => {
    const { run, out } = await site({ size: 64, links: true, fabric: true, rdma: true });
    await run();
    const pages = pdfPages((await ladder("report", out, "--json")).json.reports.pdf);
    expect(pages[0]).toMatch(/on all 64 nodes.*64 +64 +512 +512 /s);
    const appendix = pages.findIndex((text) => text.includes("Appendix: "));
    expect([appendix > 0, appendix <= 8]).toEqual([true, true]);
    const criteria = pages.slice(0, appendix).join("");
    expect(criteria).toMatch(/Host to GPU copy +5\d(\.\d+)? to 5\d(\.\d+)? GB\/s +at least 48 GB\/s/);
    expect(criteria).not.toMatch(/RoCE MTU|IMEX/);
  },
);

test("page 1 holds every exception, and says more only when it is full", needs("browser", "pdftotext"), async () => {
  const waiver = { node: "node02", check: "gpu.pcie-width", reason: "Riser on order", approver: "Platform lead" };
  const { run, out, edit, inventory } = await site({
    size: 4,
    faults: ["gpu-pcie-x8@node02"],
    waivers: [{ ...waiver, expires: "2099-01-31" }],
    exclude: [{ nodes: "node04", reason: "Damaged in transit", approver: "Site manager" }],
  });
  await run();
  const skips = (length) => Array.from({ length }, (_, at) => ({ check: "rail.leaf", reason: `Reason ${at + 1}.` }));
  edit({ skip: skips(20) });
  const page = await firstPageOf(out, "-i", inventory);
  expect(page).toMatch(/Passed with exceptions.*4 +3 +32 +24 /s);
  expect(page).toMatch(/GPU PCIe width on node02.*Riser on order +Platform lead +2099-01-31/);
  expect(page).toMatch(/Excluded: node04 +Damaged in transit +Site manager.*Reason 20\..*Signature/s);
  expect([page.match(CHECK_ID), page.includes("more exceptions")]).toEqual([null, false]);

  edit({ skip: skips(100) });
  const full = await firstPageOf(out, "-i", inventory);
  const [shown, more] = [full.match(/Reason \d+\. +None named/g).length + 2, /And (\d+) more exceptions/.exec(full)[1]];
  expect([shown > 40, shown + Number(more), full.includes("Signature")]).toEqual([true, 102, true]);
});

test(
  "page 1 counts each waived fault, and shows it while the rest is incomplete",
  needs("browser", "pdftotext"),
  async () => {
    const agreed = { reason: "On order", approver: "Platform lead", expires: "2099-01-31" };
    const { run, out } = await site({
      size: 4,
      faults: ["gpu-pcie-x8@node02", "remap-pending@node03", "unreachable@node04"],
      waivers: ["gpu.pcie-width", "gpu.memory-repair"].map((check) => ({ ...agreed, node: "node[02-03]", check })),
    });
    await run("--keep-going", "--gate", "firmware,host,nvidia-smi");
    const page = await firstPageOf(out);
    expect(page).toMatch(/beyond the\s+exceptions.*GPU health +\* +Exception/s);
    expect(page.match(/On order +Platform lead/g)).toHaveLength(2);
  },
);

test("a regression names its change of version on page 1", needs("browser", "pdftotext"), async () => {
  const { run, setFaults, out, folder, inventory } = await site({ size: 2 });
  await run("--gate", "bandwidth");
  setFaults("firmware-regression@node01,node02");
  const after = join(folder, "after");
  await ladder("run", "-i", inventory, "--out", after, "--baseline", out, "--gate", "bandwidth", "--no-pdf");
  expect(await firstPageOf(after)).toMatch(
    /Slower than +VBIOS 96.00.A5.00.01 to 96.00.CF.00.01 on 2 nodes .*copy fell by/s,
  );
});
