// How the `ladder` process collects garbage and compiles. Importing this file applies the settings.

import { setFlagsFromString } from "node:v8";

// By default garbage may grow to three times the memory in use, and a login node's memory is shared.
setFlagsFromString("--heap-growing-percent=15");
// Checks are made in one place, and few are kept. Having seen some survive, V8 would put all among the long-lived objects.
setFlagsFromString("--no-allocation-site-pretenuring");
// Most commands end within seconds, before the compiler's deep inlining has paid for itself.
setFlagsFromString("--max-inlined-bytecode-size-cumulative=200");
