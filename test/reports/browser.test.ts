import { execFileSync } from "node:child_process";
import { pathToFileURL } from "node:url";
import { beforeAll, describe, expect, test } from "vitest";
import { launchBrowser } from "../../reports/browser.ts";
import { atEnd, saved, site } from "../support/cli.ts";
import { needs } from "../support/needs.ts";

const HOSTILE = '=1+1</script><img src=x onerror="document.title=1">]]>&amp;[a](http://x)';

describe("the HTML report in a browser", needs("browser", "pdftotext"), () => {
  let address;
  let page;
  let serial;
  const requests = [];

  beforeAll(async () => {
    const faults = ["rail-half-rate@node03", "slow-pair@node02", "gdr-off@node01"];
    const { run, patch, cluster } = await site({
      size: 7,
      faults: [...faults, "uplink-slow"],
      fabric: true,
      supplier: HOSTILE,
    });
    patch("node04", "root/sys/class/dmi/id/bios_version", HOSTILE);
    serial = cluster.hardware.model("node06").gpus[2].serial;
    address = pathToFileURL(
      (await run("--keep-going", "--nodes", "node[01-07]", "--note", HOSTILE)).json.reports.html,
    ).href;
    const browser = await launchBrowser();
    atEnd(() => browser.close());
    page = await browser.newPage();
    page
      .on("request", (request) => requests.push(request.url()))
      .on("pageerror", (error) => requests.push(error.message));
  });

  async function open(url = address, width = 1200) {
    await page.setViewport({ width, height: 800 });
    await page.goto("about:blank");
    await page.goto(url);
    await page.waitForSelector("body.live");
  }
  const visible = (selector) =>
    page.$$eval(selector, (all) => all.filter((one) => one.checkVisibility()).map((one) => one.textContent));
  const inTheGrid = async () => (await visible("#live-grid tbody th")).join();

  test("it asks for nothing, and text stays text", async () => {
    await open(`${address}#${new URLSearchParams({ node: "node04", cell: "node04/firmware" })}`);
    expect(requests.filter((url) => !url.startsWith("data:") && !url.startsWith(address))).toEqual([]);
    expect([await page.$$("img"), await page.title()]).toEqual([[], expect.stringContaining("acceptance report")]);
    expect([await visible(".finding td b"), await visible("#checks-history p")]).toEqual([
      expect.arrayContaining([HOSTILE]),
      expect.arrayContaining([`Note: ${HOSTILE}`]),
    ]);
  });

  test.each([
    ["a name", () => "node02", "node02"],
    ["a hostlist", () => "NODE[01,03-04] node07", "node01,node03,node04,node07"],
    ["a part of a name", () => "de05", "node05"],
    ["a serial", () => serial, "node06"],
    ["a rack", () => "r02", "node05,node06,node07"],
    ["a place", () => "R01 U12", "node02"],
  ])("the filter takes %s, and narrows every table", async (_, text, nodes) => {
    await open();
    await page.type("[name=node]", text());
    const assets = await visible("section:last-child tbody td:first-child");
    expect([await inTheGrid(), assets.join()]).toEqual([nodes, nodes]);
    const blamed = (await visible(".finding td:first-child b")).filter((node) => !nodes.includes(node));
    expect([blamed, (await visible(".rails tbody b")).includes("node03")]).toEqual([[], nodes.includes("node03")]);
  });

  test("it filters by gate and outcome, and says when nothing matches", async () => {
    await open();
    await page.select("[name=status]", "fail");
    await page.select("[name=gate]", "ibstat");
    expect([await inTheGrid(), await visible(".finding .heading b"), (await visible(".subhead")).length]).toEqual([
      "node03",
      ["Rail rate on node03"],
      1,
    ]);
    await page.click("[type=reset]");
    await page.waitForFunction("document.querySelector('output').value.includes('7 of 7')");
    await page.type("[name=node]", "node[90-99999999999]");
    expect([
      await visible("output"),
      await visible("#filtered tbody td"),
      (await visible(".nothing")).length > 5,
    ]).toEqual([[expect.stringMatching(/^Nothing matches/)], [], true]);
  });

  test("the keyboard leads from a cell to its node's findings and history, and on to the lines of output", async () => {
    await open();
    await page.focus("#live-grid button[tabindex='0']");
    for (const key of ["ArrowDown", "ArrowDown", "Enter"]) await page.keyboard.press(key);
    await page.waitForSelector("dialog[open]");
    expect([
      await visible("#checks-title"),
      await visible("#checks-findings a"),
      await visible("#checks-history p"),
    ]).toEqual([
      ["node03 at firmware: Passed"],
      [expect.stringMatching(/^ibstat: Rail rate.*200 Gb\/s/), expect.stringMatching(/^fabric: Rate of a link/)],
      expect.arrayContaining([expect.stringMatching(/^Failed ibstat: Rail rate/)]),
    ]);
    for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
    expect((await visible("pre mark")).map((line) => line.trim())).toEqual(["Rate: 200"]);
  });

  test("the address keeps the filter and the open cell, also past a link of the contents", async () => {
    await open();
    await page.type("[name=node]", "node[02-03]");
    await page.select("[name=gate]", "p2p");
    expect(await visible("#contents a")).toEqual(await visible("main h2"));
    await page.click("#contents li:nth-child(3) a");
    expect(Math.abs(await page.$eval("#grid", (grid) => grid.getBoundingClientRect().top))).toBeLessThan(200);
    await page.click("#live-grid button[tabindex='0']");
    await page.waitForSelector("dialog[open]");
    await open(await page.evaluate("location.href"));
    expect([await inTheGrid(), await visible("#checks-title")]).toEqual(["node02,node03", ["node02 at p2p: Failed"]]);
    await page.keyboard.press("Escape");
    await page.waitForFunction("!location.hash.includes('cell')");
  });

  test("printing with a filter on prints every fault", async () => {
    await open(`${address}#node=node07&gate=host&cell=node07/host`);
    const text = execFileSync("pdftotext", [saved("page.pdf", await page.pdf()), "-"], { encoding: "utf8" });
    const headings = ["BIOS differs on node04", "Rail rate on node03", "One-way peer copy on node02"];
    expect([headings.filter((heading) => !text.includes(heading)), /Nothing here|Its history/.test(text)]).toEqual([
      [],
      false,
    ]);
  });

  test("at 390 px the page does not scroll sideways, and no word is broken", async () => {
    await open(address, 390);
    const broken = await page.evaluate(() => {
      const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
      const words = [];
      while (walker.nextNode()) {
        for (const { 0: word, index } of walker.currentNode.data.matchAll(/\b\w{2,16}\b/g)) {
          const range = new Range();
          range.setStart(walker.currentNode, index);
          range.setEnd(walker.currentNode, index + word.length);
          if (range.getClientRects().length > 1 && !walker.currentNode.parentElement.closest("code, pre, .origins"))
            words.push(word);
        }
      }
      return words;
    });
    expect([await page.evaluate("document.documentElement.scrollWidth"), broken]).toEqual([390, []]);
  });
});
