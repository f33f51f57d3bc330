import { capture, lines, unreadable } from "../../parsers/text.ts";
import { distinct } from "../collections.ts";
import { host, loadedDriver } from "./host.ts";
import { type Found, identity, type Probe, type ReadNode, setting, state } from "./probe.ts";
import { NOT_INSTALLED } from "./sheet.ts";
import { located } from "./tools.ts";

const OFED_SCRIPT = `command -v ofed_info >/dev/null && exec ofed_info -s
dpkg-query -W -f 'DOCA-\${Version}\\n' doca-ofed 2>/dev/null | grep '[0-9]' && exit
rpm -q --quiet doca-ofed 2>/dev/null && exec rpm -q --qf 'DOCA-%{VERSION}\\n' doca-ofed
exit 127`;

/** Several copies may coexist, so every one that the loader could pick is listed. A driver's container brings its own libibumad. */
export const LIBRARIES_SCRIPT = `set -- $(ldconfig -p | sed -nE 's/.*lib(nccl|cudnn|ibumad)\\.so\\.[0-9]+ .*=> //p')
for library in "$LADDER_ROOT"/run/nvidia/driver/usr/lib*/libibumad.so.3 "$LADDER_ROOT"/run/nvidia/driver/usr/lib/*/libibumad.so.3; do
  [ -e "$library" ] && set -- "$@" "$library"
done
IFS=:
for place in $LD_LIBRARY_PATH; do [ -e "$place/libnccl.so.2" ] && set -- "$@" "$place/libnccl.so.2"; done
[ $# = 0 ] || readlink -f "$@"`;

const UPGRADES_SCRIPT = `apt-config dump APT::Periodic::Unattended-Upgrade 2>/dev/null
for timer in apt-daily-upgrade dnf-automatic dnf-automatic-install; do echo "$timer $(systemctl is-enabled $timer.timer 2>/dev/null)"; done`;

const DKMS_SCRIPT = `echo "next $(cd "$LADDER_ROOT/boot" 2>/dev/null && ls -v vmlinuz-[1-9]* 2>/dev/null | tail -n 1)"
! command -v dkms >/dev/null || dkms status`;

/** A program's version, where "not installed" is a valid one. */
function versionProbe(
  name: string,
  script: Probe["script"],
  pattern: RegExp,
  id: string,
  title: string,
): Probe<string> {
  return {
    name,
    area: "software",
    script,
    exits: "any",
    ifNotInstalled: NOT_INSTALLED,
    parse(text) {
      const version = pattern.exec(text)?.[1];
      if (!version) throw unreadable("its version", text);
      return version;
    },
    measurements: { [id]: identity(title, (version) => version) },
  };
}

const fabricManager: Probe<string | null> = {
  name: "nv-fabricmanager",
  area: "software",
  applies: ({ spec }) => spec.traits.fabricManager,
  script: () => "nv-fabricmanager --version",
  exits: "any",
  parse: (text) => /version is ?: *(\S+)/i.exec(text)?.[1] ?? null,
  measurements: {
    "fabric-manager.version": identity("Fabric manager", (version, node) => {
      const driver = loadedDriver(node.parsed(host));
      return { value: driver && version, due: driver ?? undefined };
    }),
  },
};

const ofed = versionProbe("ofed", () => OFED_SCRIPT, /^(\S*\d[^\s:]*)/m, "ofed.version", "OFED");

const toolkit = versionProbe(
  "nvcc",
  ({ spec }) => located("nvcc", spec, "--version"),
  /release [\d.]+, V([\d.]+)/,
  "cuda.version",
  "CUDA toolkit",
);
toolkit.measurements["cuda.driver"] = identity(
  "Driver for the CUDA toolkit",
  (like, node) => (like === NOT_INSTALLED ? undefined : { value: loadedDriver(node.parsed(host)), like }),
  { compared: "never", occasional: true },
);

const containerToolkit = versionProbe(
  "nvidia-ctk",
  () => "nvidia-ctk --version",
  /version (\d\S*)/,
  "container-toolkit.version",
  "Container toolkit",
);

export function versionsOf(library: string, paths: string[]): string {
  const versions = distinct(paths.flatMap((path) => path.split(`/lib${library}.so.`).slice(1)));
  return versions.sort().join(", ") || NOT_INSTALLED;
}

function nvlsmNeeds(paths: string[], node: ReadNode): Found[] {
  const present = {
    OFED: node.parsed(ofed) !== NOT_INSTALLED,
    libibumad3: versionsOf("ibumad", paths) !== NOT_INSTALLED,
    "infiniband-diags": !!node.facts.tools.ibstat,
  };
  const module = {
    value: node.parsed(host)?.has("sys/class/infiniband_mad/abi_version") ? "installed" : "not loaded",
    part: "ib_umad",
    note: "Load the ib_umad module at boot: the fabric manager reaches these NVSwitches over InfiniBand.",
  };
  return [
    module,
    ...Object.entries(present).map(([part, found]) => ({ value: found ? "installed" : NOT_INSTALLED, part })),
  ];
}

const libraries: Probe<string[]> = {
  name: "libraries",
  area: "software",
  script: () => LIBRARIES_SCRIPT,
  exits: "any",
  parse: lines,
  measurements: {
    "nccl.version": identity("NCCL", (paths) => versionsOf("nccl", paths)),
    "cudnn.version": identity("cuDNN", (paths) => versionsOf("cudnn", paths)),
    "nvlsm.needs": setting(
      "Software for the NVLink subnet manager",
      (paths, node) => (node.spec.traits.nvlsm ? nvlsmNeeds(paths, node) : undefined),
      { compared: "never" },
    ),
  },
};

const upgrades: Probe<boolean> = {
  name: "upgrades",
  area: "software",
  script: () => UPGRADES_SCRIPT,
  exits: "any",
  parse: (text) =>
    (/Unattended-Upgrade "(?!0")/.test(text) && /^apt-daily-upgrade enabled/m.test(text)) ||
    /^dnf-automatic\S* enabled/m.test(text),
  // Declared as a state, because a changed setting counts as a repair, and this one repairs nothing.
  measurements: {
    "os.auto-upgrades": state("Unattended upgrades", (isOn) => (isOn ? "on" : "off"), { compared: "between runs" }),
  },
};

const dkms: Probe<string> = {
  name: "dkms",
  area: "software",
  script: () => DKMS_SCRIPT,
  exits: "any",
  parse(text) {
    const next = capture(lines(text), /^next vmlinuz-(\S+)/);
    const builds = lines(text).filter((line) => /^nvidia(-open|-srv|-current)?[/,]/.test(line));
    // Precompiled modules have no DKMS entry, and come with each kernel.
    const ready =
      !next || !builds.length || builds.some((line) => line.includes(` ${next},`) && /: installed/.test(line));
    return ready ? "ready" : `not built for ${next}`;
  },
  measurements: {
    "driver.next-kernel": state("Driver for the next kernel", (readiness) => readiness, { compared: "between runs" }),
  },
};

export const SOFTWARE: Probe[] = [fabricManager, ofed, toolkit, libraries, containerToolkit, upgrades, dkms];
