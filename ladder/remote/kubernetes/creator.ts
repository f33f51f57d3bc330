import { type Kubectl, KubernetesError } from "./kubectl.ts";
import { listOf, type Manifest } from "./manifests.ts";

const MOST_IN_ONE_CALL = 100;
const CALLS_AT_ONCE = 4;
/** For the other nodes to ask too. */
const GATHER_MS = 10;

interface Wanted {
  manifest: Manifest;
  since: number;
  tries: number;
  settle(error?: KubernetesError): void;
}

/** Creates objects in bulk: all that are asked for while a call is under way go into the next. */
export class Creator {
  private readonly waiting: Wanted[] = [];
  private readonly calls = new Set<Promise<void>>();

  constructor(private readonly kubectl: Kubectl) {}

  /** Its name must be one that nothing else has. Rejects with a KubernetesError. */
  create(manifest: Manifest): Promise<void> {
    return new Promise((resolve, reject) =>
      this.ask({ manifest, since: Date.now(), tries: 0, settle: (error) => (error ? reject(error) : resolve()) }),
    );
  }

  /** Once kubectl is closing, nothing comes into being after this. */
  async idle(): Promise<void> {
    await Promise.all(this.calls);
  }

  private ask(wanted: Wanted): void {
    if (this.waiting.push(wanted) === 1) setTimeout(() => this.startCalls(), GATHER_MS);
  }

  private startCalls(): void {
    if (this.kubectl.isClosing)
      for (const { settle } of this.waiting.splice(0)) settle(new KubernetesError("the run has ended"));
    while (this.waiting.length && this.calls.size < CALLS_AT_ONCE) {
      const call = this.send(this.waiting.splice(0, MOST_IN_ONE_CALL)).finally(() => {
        this.calls.delete(call);
        this.startCalls();
      });
      this.calls.add(call);
    }
  }

  /** kubectl goes on past an object that is refused, and complains of each in order. */
  private async send(all: Wanted[]): Promise<void> {
    const list = listOf(all.map(({ manifest }) => manifest));
    const { stdout, said } = await this.kubectl.once(
      ["create", "--validate=false", "-o", "name", "-f", "-"],
      list,
      all.length,
    );
    const made = new Set(stdout.split("\n").map((line) => line.replace(/.*\//, "")));
    const failed = all.filter(({ manifest }) => !made.has(manifest.metadata.name));
    for (const wanted of all) {
      const at = failed.indexOf(wanted);
      const own =
        said.length === failed.length
          ? said[at]
          : said.find((line) => line.includes(`"${wanted.manifest.metadata.name}"`));
      const complaint = own ?? said.at(-1) ?? "kubectl failed, and did not say why";
      // An earlier try whose answer was lost has made it.
      if (at < 0 || own?.startsWith("AlreadyExists")) wanted.settle();
      else void this.tryAgain(wanted, complaint.replace(`"${wanted.manifest.metadata.name}" `, ""));
    }
  }

  private async tryAgain(wanted: Wanted, complaint: string): Promise<void> {
    if (await this.kubectl.mayTryAgain(complaint, wanted.tries++, wanted.since)) this.ask(wanted);
    else wanted.settle(new KubernetesError(`could not create a ${wanted.manifest.kind}: ${complaint}`));
  }
}
