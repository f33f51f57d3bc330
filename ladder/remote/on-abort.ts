import { cached } from "../collections.ts";

const LISTENERS = new WeakMap<AbortSignal, Set<() => void>>();

/**
 * Returns the way to stop listening. Every node listens to the run's signal, and a signal goes through all its
 * listeners to add or remove one.
 */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (!signal) return () => {};
  const listeners = cached(LISTENERS, signal, () => {
    const own = new Set<() => void>();
    signal.addEventListener("abort", () => {
      for (const one of [...own]) one();
    });
    return own;
  });
  listeners.add(listener);
  return () => listeners.delete(listener);
}
