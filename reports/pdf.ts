import { launchBrowser } from "./browser.ts";
import type { Pages } from "./html.ts";

const PAPER_MM = { A4: { width: 210, height: 297 }, Letter: { width: 215.9, height: 279.4 } };
const [SIDE_MM, END_MM] = [16, 17];

/** It is measured at the paper's width, which the page does not have before it is printed. */
function fitFirstPage(paper: keyof typeof PAPER_MM): string {
  const { width, height } = PAPER_MM[paper];
  const pixels = ((height - 2 * END_MM) / 25.4) * 96;
  return `{
    const { style } = document.querySelector("main");
    style.width = "${width - 2 * SIDE_MM}mm";
    fitFirstPage(${0.99 * pixels});
    style.width = "";
  }`;
}

export async function printPdf({ print }: Pages, paper: "A4" | "Letter"): Promise<Uint8Array> {
  const browser = await launchBrowser();
  try {
    const { body, header, footer, fitting } = print();
    const page = await browser.newPage();
    await page.emulateMediaType("print");
    await page.setContent(body, { timeout: 0 });
    if (fitting) await page.evaluate(fitting + fitFirstPage(paper));
    const margin = { top: `${END_MM}mm`, bottom: `${END_MM}mm`, left: `${SIDE_MM}mm`, right: `${SIDE_MM}mm` };
    return await page.pdf({
      format: paper,
      margin,
      printBackground: true,
      outline: true,
      displayHeaderFooter: true,
      headerTemplate: header,
      footerTemplate: footer,
      timeout: 0,
    });
  } finally {
    await browser.close();
  }
}
