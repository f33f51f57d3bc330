import pLimit from "p-limit";
import { onAbort } from "./on-abort.ts";

export type Turns = <T>(work: () => Promise<T>) => Promise<T>;

/** Lets `most` pieces of work run at once. One that takes longer than its turn goes on, and no longer holds up the queue. After `hurry`, nothing waits. */
export function takingTurns(most: number, turnMs: number, hurry?: AbortSignal): Turns {
  const limit = pLimit(most);
  onAbort(hurry, () => Object.assign(limit, { concurrency: Number.POSITIVE_INFINITY }));
  return (work) =>
    new Promise((resolve, reject) => {
      void limit(
        () =>
          new Promise<void>((next) => {
            const turn = setTimeout(next, turnMs).unref();
            void work()
              .then(resolve, reject)
              .finally(() => {
                clearTimeout(turn);
                next();
              });
          }),
      );
    });
}
