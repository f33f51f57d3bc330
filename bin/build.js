// Builds the bundle, which is all the code that the package runs. It is plain JavaScript, since nothing is built yet.

import { mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { Ajv } from "ajv";
import standalone from "ajv/dist/standalone/index.js";
import { build } from "esbuild";
import { ROOT, stampOf } from "./stamps.js";

const ENTRY = "process.js";
const COMMON = { absWorkingDir: ROOT, bundle: true, format: "esm", platform: "node", target: "node20", write: false };

/** Runs a source file here, and returns what it exports. The libraries are loaded as they are installed. */
async function evaluate(path) {
  const installed = {
    name: "installed",
    setup: ({ onResolve }) =>
      onResolve({ filter: /^[@\w]/ }, (given) => ({ path: import.meta.resolve(given.path), external: true })),
  };
  const define = { "import.meta.dirname": JSON.stringify(join(ROOT, "dist")) };
  const { outputFiles } = await build({ ...COMMON, entryPoints: [path], plugins: [installed], define });
  return import(`data:text/javascript,${encodeURIComponent(outputFiles[0].text)}`);
}

/** See ladder/compile-schemas.ts. */
const compiledSchemas = {
  name: "compiled schemas",
  setup({ onLoad }) {
    onLoad({ filter: /\/ladder\/\w+\/validators\.ts$/ }, async ({ path }) => {
      const { SCHEMAS, OPTIONS } = await evaluate(path);
      const ajv = new Ajv({ ...OPTIONS, schemas: SCHEMAS, code: { source: true } });
      const names = Object.fromEntries(Object.keys(SCHEMAS).map((name) => [name, name]));
      return { contents: `const exports = {}; ${standalone(ajv, names)}; export default exports;`, loader: "js" };
    });
  },
};

/** `read` is given the files that it has read. */
const parsedProfiles = (read) => ({
  name: "parsed profiles",
  setup({ onLoad }) {
    onLoad({ filter: /\/profiles\/shipped\.ts$/ }, async ({ path }) => {
      const { FILES, default: profiles } = await evaluate(path);
      read.push(...[dirname(path), ...FILES].map((file) => relative(ROOT, file)));
      return { contents: JSON.stringify(profiles), loader: "json" };
    });
  },
});

/** ssh2 tries its native parts and does without them. The rest is how puppeteer downloads browsers and drives Firefox. */
const LEFT_OUT =
  /\.node$|^(cpu-features|bufferutil|utf-8-validate|yargs(\/helpers)?|extract-zip|tar-fs|chromium-bidi\/.*)$|(^|\/)bidi\/bidi\.js$/;

const leftOut = {
  name: "left out",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: LEFT_OUT }, ({ path }) => ({ path: basename(path), namespace: "left-out" }));
    onLoad({ filter: /./, namespace: "left-out" }, ({ path }) => ({
      contents: `throw new Error("${path} is not in the bundle")`,
    }));
    onResolve({ filter: /^proxy-agent$/ }, ({ path }) => ({ path, namespace: "unused" }));
    onLoad({ filter: /./, namespace: "unused" }, () => ({ contents: "module.exports = {}" }));
  },
};

/** The licence of each library that the bundle holds code of. */
function licences({ outputs }) {
  const used = Object.values(outputs).flatMap(({ inputs }) => Object.keys(inputs));
  const folders = new Set(used.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
  const notices = [...folders].sort().map((folder) => {
    const read = (file) => readFileSync(join(ROOT, folder, file), "utf8");
    const { name, version, license = "" } = JSON.parse(read("package.json"));
    const texts = readdirSync(join(ROOT, folder)).filter((file) => /^(licen[cs]e|notice)/i.test(file));
    return [`=== ${name} ${version} ${license}`, ...texts.map(read)].join("\n\n");
  });
  return `${notices.join("\n\n")}\n`;
}

/** What an earlier build left in `folder` stays, since a run that began before may still load it. */
export async function buildBundle(folder) {
  const began = Date.now();
  const read = ["package.json", "package-lock.json", "bin/build.js", "ladder/compile-schemas.ts"];
  const { outputFiles, metafile } = await build({
    ...COMMON,
    entryPoints: ["cli/process.ts"],
    outdir: "dist",
    // Each command loads only the pieces that it needs.
    splitting: true,
    // Names stay, for the sake of stack traces.
    minifyWhitespace: true,
    minifySyntax: true,
    lineLimit: 400,
    // The libraries that are CommonJS expect these two.
    banner: {
      js: 'import { createRequire as $requireFrom } from "node:module"; const require = $requireFrom(import.meta.url), __dirname = import.meta.dirname;',
    },
    plugins: [compiledSchemas, parsedProfiles(read), leftOut],
    metafile: true,
    logLevel: "silent",
  });

  const sources = Object.keys(metafile.inputs).filter((path) => !/node_modules|:/.test(path));
  const pieces = outputFiles.map(({ path, text }) => [basename(path), text]);
  mkdirSync(folder, { recursive: true });
  // Another `ladder` may start meanwhile. So no file is ever half written, and the entry follows its pieces.
  for (const [name, text] of [
    ...pieces.sort(([a], [b]) => Number(a === ENTRY) - Number(b === ENTRY)),
    ["LICENSES.txt", licences(metafile)],
    ["sources.txt", [...read, ...sources].map((path) => stampOf(path, began)).join("\n")],
  ]) {
    const draft = join(folder, `.draft-${process.pid}`);
    writeFileSync(draft, text);
    renameSync(draft, join(folder, name));
  }
}
