/** Between two looks at something that is waited for: soon at first, and then every 15 s. */
export function pauseSeconds(tries: number): number {
  return Math.min(15, 0.1 * 1.5 ** tries);
}
