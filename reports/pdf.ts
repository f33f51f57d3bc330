import { launchBrowser } from "./browser.ts";
import type { Pages } from "./html.ts";

export async function printPdf({ print }: Pages, paper: "A4" | "Letter"): Promise<Uint8Array> {
  const browser = await launchBrowser();
  try {
    const { body, header, footer } = print();
    const page = await browser.newPage();
    await page.setContent(body, { timeout: 0 });
    const margin = { top: "17mm", bottom: "17mm", left: "16mm", right: "16mm" };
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
