import { pathToFileURL } from "node:url";
import { median } from "../ladder/collections.ts";
import { launchBrowser } from "../reports/browser.ts";
import { report, seconds } from "./timing.ts";

const PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))";

/** Opens the HTML report, and types into its filter and deletes that again. Each is timed until the page has been painted. */
export async function timePage(html: string, about: string): Promise<void> {
  const browser = await launchBrowser();
  try {
    const [openings, worstKeys]: [number[], number[]] = [[], []];
    for (const _ of [1, 2, 3]) {
      const page = await browser.newPage();
      await page.setViewport({ width: 1400, height: 900 });
      openings.push(
        await seconds(async () => {
          await page.goto(pathToFileURL(html).href);
          await page.waitForSelector("body.live");
          await page.evaluate(PAINTED);
        }),
      );
      await page.focus("#filters input");
      await page.evaluate(PAINTED);
      const times: number[] = [];
      const keys = [..."node108"] as "n"[];
      for (const key of [...keys, ...keys.map(() => "Backspace" as const)])
        times.push(await seconds(() => page.keyboard.press(key).then(() => page.evaluate(PAINTED))));
      worstKeys.push(Math.max(...times));
      await page.close();
    }
    report(`Opening the HTML, ${about}`, "median of 3", median(openings), " s", 3);
    report(
      `A keystroke in its filter, ${about}`,
      "the slowest of 14; median of 3",
      median(worstKeys) * 1000,
      " ms",
      200,
    );
  } finally {
    await browser.close();
  }
}
