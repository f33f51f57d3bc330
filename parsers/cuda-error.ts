export interface CudaError {
  /** Only some programs print the number, and it has changed between CUDA releases. */
  code: number | null;
  text: string;
}

/** The ways in which the CUDA samples and nvbandwidth report a failed CUDA call. */
export function findCudaError(all: string[]): CudaError | null {
  for (const [index, line] of all.entries()) {
    const counted = /^cudaGetDeviceCount returned (\d+)/.exec(line);
    if (counted) return { code: Number(counted[1]), text: all[index + 1]?.replace(/^-> /, "") ?? "" };
    const checked = /^CUDA error at \S+ code=(\d+)\((\w+)\)/.exec(line);
    if (checked) return { code: Number(checked[1]), text: checked[2] ?? "" };
    const named = /^Cuda failure \S+ '(.+)'/.exec(line) ?? /(\[(?:CUDA_ERROR_|cudaError)\w+\].*)/.exec(line);
    if (named) return { code: null, text: named[1] ?? "" };
  }
  return null;
}
