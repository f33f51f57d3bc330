/** How long to wait before the try after this many. It varies, so that many who wait do not all come back at once. */
export function pauseMs(tries: number, longestMs = 4000): number {
  return Math.min(longestMs, 200 * 2 ** tries) * (0.5 + Math.random());
}
