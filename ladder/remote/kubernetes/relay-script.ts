// What one `kubectl exec` runs. A batch runs on its own in the pod and writes to files, and an exec only relays them.
// So an exec may break or be ended, and the next goes on where it stopped.

import { GRACE_SECONDS } from "../batch-script.ts";
import { quote, quoteAll } from "../shell.ts";
import { POD_FOLDER } from "./manifests.ts";

export interface Relay {
  batch: string;
  /** Until the batch is known to have started. It is never started twice. */
  script?: string;
  /** Each exec of a batch has another number, and the one before it then ends. */
  turn: number;
  /** The bytes of stdout and stderr that have arrived. */
  offsets: [number, number];
  stop: boolean;
}

/** The exit code of an exec whose pod cannot run batches at all. */
const UNFIT = 126;

/** A batch's script reads this pipe as its lifeline, and ends its command at the first line. */
function stopLine(batch: string): string {
  return `[ ! -p ${batch}/life ] || echo 1<>${batch}/life`;
}

export const ENDED = "ladder: ended";

/** Ends these batches and waits for that, as long as a command has to heed TERM. */
export function endScript(batches: string[]): string {
  return `{
cd ${POD_FOLDER} || exit
${batches.map(stopLine).join("\n")}
tries=0
for batch in ${quoteAll(batches)}; do
  while [ -d $batch ] && [ ! -e $batch/over ] && [ $((tries += 1)) -lt ${(GRACE_SECONDS + 1) * 10} ]; do sleep 0.1; done
done
rm -rf ${quoteAll(batches)}; echo ${ENDED}; exit
} </dev/null
`;
}

/**
 * Several times a second it prints `ladder BYTES BYTES running`, and then that many new bytes of stdout and of stderr. The
 * last such line says `over`. Nothing else shows that a command ended: kubectl can exit 0 on a stream that was cut off.
 */
export function relayScript({ batch, script, turn, offsets, stop }: Relay, setUp: string, done: string[]): string {
  const folder = `${POD_FOLDER}/${batch}`;
  const start = `if [ ! -d ${batch} ]; then
  ${setUp}
  mkdir -m 700 ${batch} && mkfifo ${batch}/life && : >${batch}/out >${batch}/err && printf %s ${quote(script ?? "")} >${batch}/script || exit ${UNFIT}
  { { cd || cd /; sh ${folder}/script <&8 8<&- >>${folder}/out 2>>${folder}/err; : >${folder}/over; } >/dev/null 2>&1 & } 8<>${batch}/life
fi`;
  return `{
cd ${POD_FOLDER} || exit ${UNFIT}
rm -rf ${quoteAll(done)}
${script === undefined ? "" : start}
${stop ? stopLine(batch) : ""}
cd ${batch} && echo ${turn} >turn || exit ${UNFIT}
pass() { [ "$2" = "$3" ] || dd if="$1" iflag=skip_bytes,count_bytes skip="$2" count=$(($3 - $2)) bs=64K status=none; }
out=${offsets[0]} err=${offsets[1]} ticks=0
while read -r turn <turn && [ "$turn" = ${turn} ]; do
  state=running; [ ! -e over ] || state=over
  sizes=$(stat -c %s out err) || exit; set -- $sizes
  echo "ladder $(($1 - out)) $(($2 - err)) $state" && pass out $out $1 && pass err $err $2 && [ $state = running ] || exit
  out=$1 err=$2
  if [ $((ticks += 1)) -lt 40 ]; then sleep 0.03; else sleep 0.2; fi
done
exit
} </dev/null
`;
}

/** Splits what a relay prints, however the chunks fall. */
export class RelayReader {
  private head = "";
  /** What is left of the bytes that the last line announced. */
  private due?: { bytes: [number, number]; isOver: boolean };

  constructor(
    private readonly onBytes: (stream: 0 | 1, bytes: Buffer) => void,
    /** All that the batch had printed when the pod last looked has been handed over. */
    private readonly onCaughtUp: (isOver: boolean) => void,
  ) {}

  /** False if the text is no relay's. */
  push(chunk: Buffer): boolean {
    for (let rest = chunk; rest.length; ) {
      if (this.due) {
        const stream = this.due.bytes[0] ? 0 : 1;
        const bytes = rest.subarray(0, this.due.bytes[stream]);
        this.due.bytes[stream] -= bytes.length;
        rest = rest.subarray(bytes.length);
        this.onBytes(stream, bytes);
      } else {
        const end = rest.indexOf("\n");
        this.head += rest.toString("latin1", 0, end < 0 ? rest.length : end);
        if (end < 0) return this.head.length < 100;
        const [, out, err, state] = /^ladder (\d+) (\d+) (running|over)$/.exec(this.head) ?? [];
        if (!state) return false;
        [this.head, rest] = ["", rest.subarray(end + 1)];
        this.due = { bytes: [Number(out), Number(err)], isOver: state === "over" };
      }
      const { bytes, isOver } = this.due;
      if (bytes[0] || bytes[1]) continue;
      this.due = undefined;
      this.onCaughtUp(isOver);
    }
    return true;
  }
}
