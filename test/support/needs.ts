import { spawnSync } from "node:child_process";
import { findBrowser } from "../../reports/browser.ts";

process.env.PATH += ":/usr/sbin:/sbin";

const works = (script) => spawnSync("sh", ["-c", script]).status === 0;

/** Whether to skip for want of these. In CI nothing is skipped, so the test runs and fails. */
export function lacks(...needs) {
  const isThere = (need) =>
    need === "browser"
      ? findBrowser()
      : need === "namespaces"
        ? works('[ "$(id -u)" = 0 ] && unshare -n -m -u true')
        : works(`command -v ${need}`);
  return !process.env.CI && !needs.every(isThere);
}

export function which(program) {
  return spawnSync("sh", ["-c", `command -v ${program}`], { encoding: "utf8" }).stdout.trim();
}
