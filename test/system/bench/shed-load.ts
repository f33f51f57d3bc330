// shed-load.ts FOLDER NODE: an admission webhook through which the API server answers 429 for one node's pods. With the
// file FOLDER/shed-execs it lets them be created, and refuses their execs.
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { json } from "node:stream/consumers";

const [folder, node] = process.argv.slice(2);
const [key, cert] = ["key.pem", "cert.pem"].map((name) => readFileSync(join(folder, name)));
const onNode = new Set();

createServer({ key, cert }, async (request, response) => {
  const { request: asked, ...review } = await json(request);
  if (asked.object.spec?.nodeName === node) onNode.add(asked.name);
  const isShed = onNode.has(asked.name) && (asked.operation === "CONNECT") === existsSync(join(folder, "shed-execs"));
  const status = { code: 429, reason: "TooManyRequests", message: "Too many requests, please try again later." };
  response.setHeader("content-type", "application/json");
  response.end(
    JSON.stringify({ ...review, response: { uid: asked.uid, allowed: !isShed, ...(isShed && { status }) } }),
  );
}).listen(8443, () => console.log("listening"));
