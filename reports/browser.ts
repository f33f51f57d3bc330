import { accessSync, constants } from "node:fs";
import { delimiter, join } from "node:path";
import type { Browser } from "puppeteer";

const NAMES = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "microsoft-edge"];
const USUAL_PLACES = [
  "/opt/google/chrome/chrome",
  "/snap/bin/chromium",
  "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
  "/Applications/Chromium.app/Contents/MacOS/Chromium",
];

export const GET_A_BROWSER = "Install Chromium or Chrome, or set LADDER_BROWSER to its path";

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

export function findBrowser(): string | undefined {
  const { LADDER_BROWSER, PATH = "" } = process.env;
  const onPath = NAMES.flatMap((name) => PATH.split(delimiter).map((folder) => join(folder, name)));
  return (LADDER_BROWSER ? [LADDER_BROWSER] : [...onPath, ...USUAL_PLACES]).find(isProgram);
}

export async function launchBrowser(): Promise<Browser> {
  const executablePath = findBrowser();
  if (!executablePath) throw new Error("no browser was found");
  const { launch } = await import("puppeteer");
  // Chromium's sandbox does not start for root.
  const args = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-component-update",
    "--font-render-hinting=none",
    ...(process.getuid?.() === 0 ? ["--no-sandbox"] : []),
  ];
  return launch({
    executablePath,
    pipe: true,
    args,
    handleSIGINT: false,
    handleSIGTERM: false,
    protocolTimeout: 600_000,
  });
}
