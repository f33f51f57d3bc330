/** Tools spell one PCI address in five ways. Everything here is the sysfs spelling, `0000:18:00.0`. */
export function pciFromNumbers(domain: number, bus: number, device: number, fn = 0): string {
  const hex = (value: number, width: number): string => value.toString(16).padStart(width, "0");
  return `${hex(domain, 4)}:${hex(bus, 2)}:${hex(device, 2)}.${fn}`;
}

/** Reads `00000000:18:00.0`, `0000:18:00` and `18:00.0`, in either case. */
export function pciAddress(text: string): string | null {
  const found = /^(?:([0-9a-f]{4,8}):)?([0-9a-f]{2}):([0-9a-f]{2})(?:\.([0-7]))?$/i.exec(text.trim());
  if (!found) return null;
  const part = (index: number): number => Number.parseInt(found[index] ?? "0", 16);
  return pciFromNumbers(part(1), part(2), part(3), part(4));
}

/** Every address in sysfs spelling within a longer text, in order. */
export function pciAddressesIn(text: string): string[] {
  return text.match(/[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]/g) ?? [];
}
