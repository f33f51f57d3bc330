export function groupBy<T, K>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/** Several times faster than `flat` and `flatMap`, for what is done to each measurement of each node. */
export function flattened<T>(lists: T[][]): T[] {
  const all: T[] = [];
  for (const list of lists) for (const item of list) all.push(item);
  return all;
}

export function distinct<T>(items: Iterable<T>): T[] {
  return [...new Set(items)];
}

export function without<T>(items: T[], unwanted: Iterable<T>): T[] {
  const leftOut = new Set(unwanted);
  return items.filter((item) => !leftOut.has(item));
}

export function sameMembers<T>(a: T[], b: T[]): boolean {
  return a.length === b.length && without(a, b).length === 0;
}

export function median(values: number[]): number {
  const sorted = Float64Array.from(values).sort();
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? Number.NaN) + (sorted[Math.ceil(middle)] ?? Number.NaN)) / 2;
}

/** The value that occurs most often. A tie has no majority. */
export function majority<T>(values: T[]): { value: T; count: number } | null {
  const counts = new Map<T, number>();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  const [first, second] = [...counts].sort((a, b) => b[1] - a[1]);
  return first && first[1] !== second?.[1] ? { value: first[0], count: first[1] } : null;
}

export function cached<K, V>(
  cache: Pick<Map<K, V>, "has" | "get"> & { set(key: K, value: V): unknown },
  key: K,
  make: () => V,
): V {
  const known = cache.get(key);
  if (known !== undefined || cache.has(key)) return known as V;
  const made = make();
  cache.set(key, made);
  return made;
}

/** The items that share no key with any item before them. */
export function withFreshKeys<T>(items: T[], keysOf: (item: T) => string[]): T[] {
  const seen = new Set<string>();
  return items.filter((item) => {
    const keys = keysOf(item);
    const isFresh = !keys.some((key) => seen.has(key));
    for (const key of keys) seen.add(key);
    return isFresh;
  });
}
