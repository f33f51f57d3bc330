import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: [process.env.BENCH ? "test/**/*.bench.ts" : "test/**/*.test.ts"],
    tags: [{ name: "system", description: "needs root or system packages" }],
    testTimeout: 180_000,
    hookTimeout: 120_000,
    maxWorkers: 2,
    maxConcurrency: 2,
  },
});
