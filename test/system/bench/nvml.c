/* A libnvidia-ml for the real nvidia-smi to load. It knows no value itself: each comes from a variable NVML_<key>, or
   NVML_<gpu>_<key>, that node-tools.ts sets from the simulator's model. A handle is a GPU's index plus one. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DONE = 0, BAD_ARGUMENT = 2, NOT_SUPPORTED = 3, GPU_LOST = 15, VERSION_MISMATCH = 18 };
enum { LINKS = 18, WHOLE_NODE = 0 };

typedef long Gpu;
typedef unsigned long long Wide;

static const char *text(Gpu gpu, const char *key) {
  char name[64];
  if (gpu == WHOLE_NODE) snprintf(name, sizeof name, "NVML_%s", key);
  else snprintf(name, sizeof name, "NVML_%ld_%s", gpu - 1, key);
  return getenv(name) ? getenv(name) : "0";
}

static Wide number(Gpu gpu, const char *key) { return strtoull(text(gpu, key), NULL, 10); }

static int status(Gpu gpu) { return number(gpu, "lost") ? GPU_LOST : DONE; }

#define GIVES_NUMBER(what, key) \
  int nvmlDeviceGet##what(Gpu gpu, unsigned *out) { *out = number(gpu, key); return status(gpu); }
#define GIVES_TEXT(what, key) \
  int nvmlDeviceGet##what(Gpu gpu, char *out) { strcpy(out, text(gpu, key)); return status(gpu); }
#define GIVES_NOW_AND_NEXT(what, key) \
  int nvmlDeviceGet##what(Gpu gpu, unsigned *now, unsigned *next) { *now = *next = number(gpu, key); return status(gpu); }

GIVES_TEXT(Name, "name")
GIVES_TEXT(Serial, "serial")
GIVES_TEXT(UUID, "uuid")
GIVES_TEXT(VbiosVersion, "vbios")
GIVES_TEXT(InforomImageVersion, "inforom")
GIVES_TEXT(GspFirmwareVersion, "gsp")
GIVES_NUMBER(Index, "index")
GIVES_NUMBER(MinorNumber, "index")
GIVES_NUMBER(Brand, "brand")
GIVES_NUMBER(Architecture, "architecture")
GIVES_NUMBER(VirtualizationMode, "virtual")
GIVES_NUMBER(PersistenceMode, "persistence")
GIVES_NUMBER(ComputeMode, "computeMode")
GIVES_NUMBER(MaxPcieLinkGeneration, "mostGen")
GIVES_NUMBER(CurrPcieLinkGeneration, "gen")
GIVES_NUMBER(GpuMaxPcieLinkGeneration, "mostGen")
GIVES_NUMBER(MaxPcieLinkWidth, "mostWidth")
GIVES_NUMBER(CurrPcieLinkWidth, "width")
GIVES_NUMBER(PowerManagementLimit, "powerLimit")
GIVES_NUMBER(EnforcedPowerLimit, "powerLimit")
GIVES_NUMBER(PowerManagementDefaultLimit, "defaultPowerLimit")
GIVES_NOW_AND_NEXT(MigMode, "mig")
GIVES_NOW_AND_NEXT(EccMode, "ecc")

int nvmlInit_v2(void) { return number(WHOLE_NODE, "mismatch") ? VERSION_MISMATCH : DONE; }
int nvmlInitWithFlags(void) { return nvmlInit_v2(); }
int nvmlShutdown(void) { return DONE; }
int nvmlEventSetCreate(long *set) { *set = 1; return DONE; }
int nvmlEventSetFree(void) { return DONE; }

const char *nvmlErrorString(int error) {
  if (error == VERSION_MISMATCH) return "Driver/library version mismatch";
  return error == GPU_LOST ? "GPU is lost" : error == NOT_SUPPORTED ? "Not Supported" : "Unknown Error";
}

int nvmlSystemGetDriverVersion(char *out) { strcpy(out, text(WHOLE_NODE, "driver")); return DONE; }
int nvmlSystemGetNVMLVersion(char *out) { sprintf(out, "12.%s", text(WHOLE_NODE, "driver")); return DONE; }
int nvmlSystemGetCudaDriverVersion(int *out) { *out = 12020; return DONE; }
int nvmlSystemGetCudaDriverVersion_v2(int *out) { return nvmlSystemGetCudaDriverVersion(out); }
int nvmlDeviceGetCount_v2(unsigned *out) { *out = number(WHOLE_NODE, "gpus"); return DONE; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu *out) { *out = index + 1; return DONE; }

struct pci {
  char short_id[16];
  unsigned domain, bus, device, device_id, subsystem;
  char id[32];
};

static int fill_pci(struct pci *out, unsigned bus, unsigned device_id) {
  *out = (struct pci){.bus = bus, .device_id = device_id};
  sprintf(out->short_id, "0000:%02X:00.0", bus);
  sprintf(out->id, "00000000:%02X:00.0", bus);
  return DONE;
}

int nvmlDeviceGetPciInfo_v3(Gpu gpu, struct pci *out) { return fill_pci(out, number(gpu, "bus"), 0x233010de); }

struct memory { unsigned version; Wide total, reserved, free, used; };

int nvmlDeviceGetMemoryInfo_v2(Gpu gpu, struct memory *out) {
  out->total = out->free = number(gpu, "memoryMiB") << 20;
  out->reserved = out->used = 0;
  return status(gpu);
}

int nvmlDeviceGetMemoryErrorCounter(Gpu gpu, int uncorrected, int lifetime, int place, Wide *out) {
  const int in_dram = place == 2;
  *out = in_dram && uncorrected ? number(gpu, "uncorrectable") : in_dram && lifetime ? number(gpu, "correctable") : 0;
  return number(gpu, "ecc") ? status(gpu) : NOT_SUPPORTED;
}

int nvmlDeviceGetRemappedRows(Gpu gpu, unsigned *corrected, unsigned *uncorrected, unsigned *pending, unsigned *failed) {
  const char *remap = text(gpu, "remap");
  *corrected = 0;
  *uncorrected = strcmp(remap, "none") != 0;
  *pending = strcmp(remap, "pending") == 0;
  *failed = strcmp(remap, "failed") == 0;
  return status(gpu);
}

/* A burn on the node holds the file that NVML_burning names, with the reasons for which it is slowed. */
static int is_burning(Wide *reasons) {
  FILE *file = fopen(text(WHOLE_NODE, "burning"), "r");
  if (!file) return 0;
  if (fscanf(file, "%llu", reasons) != 1) *reasons = 0;
  fclose(file);
  return 1;
}

int nvmlDeviceGetUtilizationRates(Gpu gpu, unsigned out[2]) {
  Wide reasons;
  out[0] = out[1] = is_burning(&reasons) ? 100 : 0;
  return status(gpu);
}

int nvmlDeviceGetPowerUsage(Gpu gpu, unsigned *out) { *out = 632450; return status(gpu); }
int nvmlDeviceGetClockInfo(Gpu gpu, int clock, unsigned *out) { *out = 1755; return status(gpu); }
int nvmlDeviceGetTemperature(Gpu gpu, int sensor, unsigned *out) { *out = number(gpu, "tempC"); return status(gpu); }
int nvmlDeviceGetTemperatureThreshold(Gpu gpu, int kind, unsigned *out) { *out = 87; return status(gpu); }
int nvmlDeviceGetSupportedClocksThrottleReasons(Gpu gpu, Wide *out) { *out = 0x1ff; return status(gpu); }

int nvmlDeviceGetCurrentClocksThrottleReasons(Gpu gpu, Wide *out) {
  if (!is_burning(out)) *out = number(gpu, "reasons");
  return status(gpu);
}

struct fabric { unsigned char cluster[16]; int status; unsigned clique; unsigned char state; };

int nvmlDeviceGetGpuFabricInfo(Gpu gpu, struct fabric *out) {
  const int completed = 3;
  *out = (struct fabric){.state = completed};
  return status(gpu);
}

static int is_up(Gpu gpu, unsigned link) { return link < number(gpu, "nvlinks"); }

int nvmlDeviceGetNvLinkState(Gpu gpu, unsigned link, unsigned *out) {
  *out = is_up(gpu, link);
  return link < LINKS ? status(gpu) : BAD_ARGUMENT;
}

int nvmlDeviceGetNvLinkRemotePciInfo_v2(Gpu gpu, unsigned link, struct pci *out) {
  return is_up(gpu, link) ? fill_pci(out, 6, 0x22a310de) : NOT_SUPPORTED;
}

int nvmlDeviceGetNvLinkVersion(Gpu gpu, unsigned link, unsigned *out) { *out = 6; return status(gpu); }
int nvmlDeviceGetNvLinkErrorCounter(Gpu gpu, unsigned link, int counter, Wide *out) { *out = 0; return status(gpu); }

int nvmlDeviceGetNvLinkRemoteDeviceType(Gpu gpu, unsigned link, int *out) {
  const int nvswitch = 2;
  *out = nvswitch;
  return status(gpu);
}

int nvmlDeviceGetP2PStatus(Gpu gpu, Gpu other, int kind, int *out) {
  const int unsupported = 5;
  *out = is_up(gpu, 0) && is_up(other, 0) ? 0 : unsupported;
  return status(gpu);
}

int nvmlDeviceGetTopologyCommonAncestor(Gpu gpu, Gpu other, int *out) {
  const int same_socket = 40, across_sockets = 50;
  *out = number(gpu, "socket") == number(other, "socket") ? same_socket : across_sockets;
  return status(gpu);
}

static int fill_set(Gpu gpu, unsigned words, unsigned long *out, unsigned long first_socket, int width) {
  memset(out, 0, words * sizeof *out);
  out[0] = first_socket << (width * number(gpu, "socket"));
  return status(gpu);
}

int nvmlDeviceGetCpuAffinity(Gpu gpu, unsigned words, unsigned long *out) { return fill_set(gpu, words, out, 0xff, 8); }
int nvmlDeviceGetCpuAffinityWithinScope(Gpu gpu, unsigned words, unsigned long *out) { return fill_set(gpu, words, out, 0xff, 8); }
int nvmlDeviceGetMemoryAffinity(Gpu gpu, unsigned words, unsigned long *out) { return fill_set(gpu, words, out, 1, 1); }

struct field { unsigned id, link; long long time, latency; int type, status; Wide value; };

static int read_field(Gpu gpu, struct field *field) {
  switch (field->id) {
    case 91: field->value = LINKS; return DONE;
    case 147: field->value = number(gpu, "nvlinks"); return DONE;
    case 165: field->value = is_up(gpu, field->link); return DONE;
    case 90: case 164: field->value = number(gpu, "nvlinkMBps"); return DONE;
    /* The links' error counters, and whether a reset is due. */
    case 161: case 162: case 163: case 226: case 227: field->value = 0; return DONE;
    case 189: field->value = number(gpu, "defaultPowerLimit"); return DONE;
    case 190: case 192: field->value = number(gpu, "powerLimit"); return DONE;
    default: return NOT_SUPPORTED;
  }
}

int nvmlDeviceGetFieldValues(Gpu gpu, int count, struct field *fields) {
  const int wide = 3;
  for (int at = 0; at < count; at++) fields[at].type = wide, fields[at].status = read_field(gpu, &fields[at]);
  return status(gpu);
}

/* The rest is reached through a table that NVIDIA does not document. Its places are those of release 535. */

static Wide about_bus(const char *address, const char *key) {
  char name[32];
  snprintf(name, sizeof name, "bus%ld_%s", strtol(strchr(address, ':') + 1, NULL, 16), key);
  return number(WHOLE_NODE, name);
}

static int path_between(const char *one, const char *other, int *out) {
  enum { PIX = 0, NODE = 3, SYS = 4 };
  const int same_socket = about_bus(one, "socket") && about_bus(one, "socket") == about_bus(other, "socket");
  *out = !same_socket ? SYS : about_bus(one, "switch") == about_bus(other, "switch") ? PIX : NODE;
  return DONE;
}

struct process { unsigned pid; char unknown[28], name[64]; };

static int compute_processes(Gpu gpu, unsigned *count, struct process *out) {
  *count = number(WHOLE_NODE, "busy");
  if (*count && out) out->pid = 48211, strcpy(out->name, "/opt/r&d/train.py");
  return DONE;
}

static int other_processes(Gpu gpu, unsigned *count) { *count = 0; return DONE; }

static int not_supported(void) { return NOT_SUPPORTED; }

int nvmlInternalGetExportTable(void ***out) {
  static void *calls[400];
  for (int at = 0; at < 400; at++) calls[at] = not_supported;
  calls[0] = (void *)sizeof calls;
  calls[23] = path_between;
  calls[81] = nvmlDeviceGetHandleByIndex_v2;
  calls[213] = compute_processes;
  calls[214] = calls[215] = other_processes;
  *out = calls;
  return DONE;
}
