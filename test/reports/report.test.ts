import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { parse } from "csv-parse/sync";
import { XMLParser } from "fast-xml-parser";
import { beforeAll, describe, expect, test } from "vitest";
import { launchBrowser } from "../../reports/browser.ts";
import { atEnd, ladder, site } from "../support/cli.ts";
import { needs } from "../support/needs.ts";

const HOSTILE = '=1+1</script><img src=x onerror="document.title=1">]]>&amp;[a](http://x)';
const CUSTOMER = "株式会社 Ωμέγα Данные 한국";

const pdfPages = (path) =>
  execFileSync("pdftotext", ["-layout", path, "-"], { encoding: "utf8" }).split("\f").slice(0, -1);
const read = (path) => readFileSync(path, "utf8");

describe("the reports of a failed run", needs("browser", "pdftotext"), () => {
  let reports;
  let digest;
  let page;
  const requests = [];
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
    const browser = await launchBrowser();
    atEnd(() => browser.close());
    page = await browser.newPage();
    page
      .on("request", (request) => requests.push(request.url()))
      .on("pageerror", (error) => requests.push(error.message));
    await page.goto(pathToFileURL(reports.html).href);
    await page.waitForSelector("body.live");
  });
  const visible = (selector) =>
    page.$$eval(selector, (all) => all.filter((one) => one.checkVisibility()).map((one) => one.textContent));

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
    ]) {
      expect(pages[0]).toContain(text);
    }
    expect(pages[1]).toMatch(/^\s*simulated\s+Open faults and findings/);
    for (const [index, text] of pages.entries())
      expect(text).toMatch(new RegExp(`simulated.*Report \\w{8}-r2\\s+page ${index + 1} of ${pages.length}`, "s"));
    for (const text of [
      "R01 U22",
      "mlx5_4 (0000:9b:00.0)",
      "Reseat or replace the cable",
      "via NET/IB/",
      digest,
      "For the customer",
    ])
      expect(pages.join("")).toContain(text);
    expect(reports.pdf).toMatch(/\/r002\/demo-hgx-h100_DEL-7_acceptance_\w{8}-r2_fail\.pdf$/);
  });

  test("the PDF has its paper, bookmarks and repeated table headers", () => {
    expect(execFileSync("pdfinfo", [reports.pdf], { encoding: "utf8" })).toContain("(letter)");
    expect(execFileSync("pdftohtml", ["-stdout", "-xml", "-i", reports.pdf], { encoding: "utf8" })).toMatch(
      /<item page="2">Open faults and findings/,
    );
    expect(pdfPages(reports.pdf).filter((text) => text.includes("Origin of the limit")).length).toBeGreaterThan(1);
  });

  test("the page asks for nothing, and text stays text", async () => {
    expect(requests.filter((url) => !url.startsWith("data:"))).toEqual([pathToFileURL(reports.html).href]);
    expect([await page.$$("img"), await page.title()]).toEqual([[], expect.stringContaining("acceptance report")]);
    expect(await visible(".finding td b")).toContain(HOSTILE);
  });

  test("findings and grid filter by node, gate and outcome", async () => {
    const shown = async () => [await visible("#live-grid tbody th"), (await visible(".finding .heading b")).length];
    await page.type("[name=node]", "node02");
    expect(await shown()).toEqual([["node02"], 1]);
    await page.click("[type=reset]");
    await page.select("[name=status]", "fail");
    expect((await shown())[0]).toEqual(["node01", "node02", "node03", "node04"]);
    await page.select("[name=gate]", "ibstat");
    expect(await shown()).toEqual([["node03"], 1]);
    await page.click("[type=reset]");
    await page.waitForFunction("document.querySelector('output').value.includes('5 of 5')");
  });

  test("the keyboard leads from a cell to its checks, and on to the lines of output", async () => {
    await page.focus("#live-grid button[tabindex='0']");
    for (const key of ["ArrowDown", "ArrowDown", "ArrowRight", "ArrowRight", "ArrowRight", "Enter"])
      await page.keyboard.press(key);
    await page.waitForSelector("dialog[open]");
    const checks = await visible("dialog tbody tr");
    expect([await visible("#checks-title"), checks.length, checks[0]]).toEqual([
      ["node03 at ibstat: Failed"],
      64,
      expect.stringMatching(/Rail rate.*200 Gb\/s/s),
    ]);
    for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
    await page.focus(".finding:not([hidden]) summary");
    await page.keyboard.press("Enter");
    expect((await visible("pre mark")).map((line) => line.trim())).toEqual(["Rate: 200"]);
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
      markdown.length < 4000,
    ]).toEqual([true, false, true]);
    for (const path of Object.values(reports).filter((one) => one !== reports.pdf))
      expect(read(path)).not.toContain("\x1b");
  });
});

test(
  "a healthy cluster of 64 nodes takes at most 12 pages before the appendix",
  needs("browser", "pdftotext"),
  async () => {
    const { run, out } = await site({ size: 64 });
    await run();
    const pages = pdfPages((await ladder("report", out, "--json")).json.reports.pdf);
    expect(pages[0]).toContain("on all 64 nodes");
    const appendix = pages.findIndex((text) => text.includes("Appendix: asset list"));
    expect([appendix > 0, appendix <= 12]).toEqual([true, true]);
  },
);
