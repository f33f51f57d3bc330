import { capture, lines } from "../../../parsers/text.ts";
import { distinct } from "../../collections.ts";
import type { Command } from "../../remote/batch-script.ts";
import type { Facts } from "../facts.ts";
import { query, type Target } from "../gate.ts";
import { NOT_INSTALLED, type Sheet } from "../sheet.ts";
import { LOCATE, locate } from "../tools.ts";

const OFED_SCRIPT = `command -v ofed_info >/dev/null && exec ofed_info -s
dpkg-query -W -f 'DOCA-\${Version}\\n' doca-ofed 2>/dev/null | grep '[0-9]' && exit
rpm -q --quiet doca-ofed 2>/dev/null && exec rpm -q --qf 'DOCA-%{VERSION}\\n' doca-ofed
exit 127`;

/** Several copies may coexist, so every one that the loader could pick is listed. */
const LIBRARIES_SCRIPT = `set -- $(ldconfig -p | sed -nE 's/.*lib(nccl|cudnn|ibumad)\\.so\\.[0-9]+ .*=> //p')
IFS=:
for place in $LD_LIBRARY_PATH; do [ -e "$place/libnccl.so.2" ] && set -- "$@" "$place/libnccl.so.2"; done
[ $# = 0 ] || readlink -f "$@"`;

const UPGRADES_SCRIPT = `apt-config dump APT::Periodic::Unattended-Upgrade 2>/dev/null
for timer in apt-daily-upgrade dnf-automatic dnf-automatic-install; do echo "$timer $(systemctl is-enabled $timer.timer 2>/dev/null)"; done`;

const DKMS_SCRIPT = `echo "next $(cd "$LADDER_ROOT/boot" 2>/dev/null && ls -v vmlinuz-[1-9]* 2>/dev/null | tail -n 1)"
! command -v dkms >/dev/null || dkms status`;

export function softwareCommands(target: Pick<Target, "plan" | "spec">): Command[] {
  return [
    ...(target.spec.traits.fabricManager ? [query(target, "nv-fabricmanager", "nv-fabricmanager --version")] : []),
    query(target, "ofed", OFED_SCRIPT),
    query(target, "nvcc", `${LOCATE}\n${locate("nvcc", target.spec)} || exit 127\nexec "$found" --version`),
    query(target, "libraries", LIBRARIES_SCRIPT),
    query(target, "nvidia-ctk", "nvidia-ctk --version"),
    query(target, "upgrades", UPGRADES_SCRIPT),
    query(target, "dkms", DKMS_SCRIPT),
  ];
}

export function measureSoftware(
  sheet: Sheet,
  { spec }: Pick<Target, "spec">,
  facts: Facts,
  driver: string | null,
): void {
  if (spec.traits.fabricManager) {
    sheet.side("nv-fabricmanager", ["fabric-manager.version"], (text) => {
      const version = /version is ?: *(\S+)/i.exec(text)?.[1] ?? null;
      sheet.add("fabric-manager.version", driver && version, { due: driver ?? undefined });
    });
  }
  const ofed = sheet.version("ofed", "ofed.version", /^(\S*\d[^\s:]*)/m);
  const toolkit = sheet.version("nvcc", "cuda.version", /release [\d.]+, V([\d.]+)/);
  if (toolkit && toolkit !== NOT_INSTALLED) sheet.add("cuda.driver", driver, { like: toolkit, from: "nvcc" });
  sheet.version("nvidia-ctk", "container-toolkit.version", /version (\d\S*)/);
  sheet.side("libraries", ["nccl.version", "cudnn.version"], (text) => {
    const versions = (library: string): string[] =>
      distinct(lines(text).flatMap((path) => path.split(`/lib${library}.so.`).slice(1))).sort();
    for (const library of ["nccl", "cudnn"])
      sheet.add(`${library}.version`, versions(library).join(", ") || NOT_INSTALLED);
    const present = {
      OFED: ofed !== NOT_INSTALLED,
      libibumad3: versions("ibumad").length > 0,
      "infiniband-diags": !!facts.tools.ibstat,
    };
    for (const [part, found] of Object.entries(present))
      sheet.add("nvlsm.needs", found ? "installed" : NOT_INSTALLED, { part });
  });
  sheet.side("upgrades", ["os.auto-upgrades"], (text) => {
    const apt = /Unattended-Upgrade "(?!0")/.test(text) && /^apt-daily-upgrade enabled/m.test(text);
    sheet.add("os.auto-upgrades", apt || /^dnf-automatic\S* enabled/m.test(text) ? "on" : "off");
  });
  sheet.side("dkms", ["driver.next-kernel"], (text) => {
    const next = capture(lines(text), /^next vmlinuz-(\S+)/);
    const builds = lines(text).filter((line) => /^nvidia(-open|-srv|-current)?[/,]/.test(line));
    // Precompiled modules have no DKMS entry, and come with each kernel.
    const ready =
      !next || !builds.length || builds.some((line) => line.includes(` ${next},`) && /: installed/.test(line));
    sheet.add("driver.next-kernel", ready ? "ready" : `not built for ${next}`);
  });
}
