import { redfishOf, serveHttps } from "../../fixtures/bmc-server.ts";
import { makeCertificate } from "../../fixtures/certificate.ts";
import { atEnd } from "./cli.ts";

/** Serves node01's BMC with one power supply's health as `health()` gives it, and returns the inventory's `bmc` for it. */
export async function bmcWithPsu({ cluster }, health) {
  const certificate = makeCertificate();
  const answer = redfishOf(() => cluster.hardware.model("node01"));
  const bmc = await serveHttps(certificate, (request, response) => {
    const end = response.end.bind(response);
    response.end = (text) => end(request.url.endsWith("PSU_1") ? text.replace('"OK"', `"${health()}"`) : text);
    answer(request, response);
  });
  atEnd(bmc.close);
  return { address: `127.0.0.1:${bmc.port}`, fingerprint: certificate.fingerprint };
}
