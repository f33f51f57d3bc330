/** What a unit may run after all-reduce. */
export const COLLECTIVES = ["all_gather", "reduce_scatter", "alltoall"] as const;
