import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { shortened } from "../../ladder/wording.ts";
import { launchBrowser } from "../../reports/browser.ts";
import { atEnd } from "../support/cli.ts";
import { needs } from "../support/needs.ts";

const NUMBERS = Array.from({ length: 60 }, (_, at) => String(1000 + 7 * at));
const SENTENCE = `No current result on node[${NUMBERS}]: gates 9 to 15.`;

test("a shortened sentence keeps its end, and names no node that was not in it", () => {
  for (let most = 10; most < SENTENCE.length; most++) {
    const text = shortened(SENTENCE, most);
    const strangers = (text.split("]")[0].match(/\d+/g) ?? []).filter((number) => !NUMBERS.includes(number));
    expect([text.length <= most, strangers, most < 70 || text.endsWith(",…]: gates 9 to 15.")]).toEqual([
      true,
      [],
      true,
    ]);
  }
  expect(shortened("Link 3 failed 1234.5 times", 18)).toBe("Link 3 failed …");
});

test("a hostlist wraps between its numbers, and is copied unchanged", needs("browser"), async () => {
  const browser = await launchBrowser();
  atEnd(() => browser.close());
  const page = await browser.newPage();
  await page.setContent(`<main style="width: 203px; overflow-wrap: anywhere">${SENTENCE}</main>`);
  const brokenNumbers = () =>
    page.$eval("main", (main) =>
      [...main.childNodes].flatMap((text) =>
        [...text.textContent.matchAll(/\d+/g)].flatMap(({ 0: number, index }) => {
          const range = new Range();
          range.setStart(text, index);
          range.setEnd(text, index + number.length);
          return range.getClientRects().length > 1 ? number : [];
        }),
      ),
    );
  expect(await brokenNumbers()).not.toEqual([]);
  await page.evaluate(readFileSync(new URL("../../reports/templates/wrap-hostlists.js", import.meta.url), "utf8"));
  expect([await brokenNumbers(), await page.$eval("main", (main) => main.textContent)]).toEqual([[], SENTENCE]);
});
