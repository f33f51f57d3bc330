/** Bad usage or input. Nothing was run, and the command exits with 2. */
export class InputError extends Error {}
