// The soak over time: the fleet as a band, and its outliers as lines.

import type { AcceptanceRecord } from "../../ladder/record/entries.ts";
import { readSegments, type Segment } from "../../ladder/record/segments.ts";
import { rounded } from "../../ladder/wording.ts";
import { scale, ticks } from "./axes.ts";

interface Plotted {
  title: string;
  /** The values of one segment, of which the node's worst is drawn. */
  of(segment: Segment): (number | null | undefined)[] | undefined;
  isHighBad?: true;
  /** A node this far from the median is drawn, as a share of it. */
  outlying: number;
}

const PLOTTED: Plotted[] = [
  { title: "Temperature, °C", of: ({ gpus }) => gpus.hottestC, isHighBad: true, outlying: 0.12 },
  { title: "Power, W", of: ({ gpus }) => gpus.powerW, outlying: 0.08 },
  { title: "SM clock, MHz", of: ({ gpus }) => gpus.clockMHz, outlying: 0.05 },
  { title: "GEMM speed, TFLOPS", of: ({ gpus }) => gpus.tflops, outlying: 0.05 },
  { title: "All-reduce busbw, GB/s", of: ({ busbwGBps }) => [busbwGBps], outlying: 0.05 },
];

const MOST_COLUMNS = 96;
const MOST_OUTLIERS = 4;
const FRAME = { left: 34, right: 318, top: 8, bottom: 108 };

/** Each node's worst value in each column of time, by plot. Only one node's segments are in memory at once. */
function tabulate(record: AcceptanceRecord, nodes: string[], columns: number, seconds: number): Float32Array[][] {
  const tables = PLOTTED.map(() => nodes.map(() => new Float32Array(columns).fill(Number.NaN)));
  for (const [row, node] of nodes.entries()) {
    for (const segment of readSegments(record, node)) {
      const column = Math.max(0, Math.min(columns - 1, Math.round((segment.totalSeconds / seconds) * columns) - 1));
      for (const [plot, { of, isHighBad }] of PLOTTED.entries()) {
        const own = tables[plot]?.[row] as Float32Array;
        const values = [own[column], ...(of(segment) ?? [])].filter((value) => Number.isFinite(value)) as number[];
        if (values.length) own[column] = (isHighBad ? Math.max : Math.min)(...values);
      }
    }
  }
  return tables;
}

function timeAxis(seconds: number): { unit: string; length: number } {
  const [unit, size] = seconds > 7200 ? ["hours", 3600] : seconds > 180 ? ["minutes", 60] : ["seconds", 1];
  return { unit, length: seconds / size };
}

function plotOf(
  { title, isHighBad, outlying }: Plotted,
  rows: Float32Array[],
  nodes: string[],
  seconds: number,
): object | [] {
  const columns = rows[0]?.length ?? 0;
  const band = Array.from({ length: columns }, (_, column) => {
    const values = Float32Array.from(rows, (row) => row[column] as number)
      .filter(Number.isFinite)
      .sort();
    // In a small fleet the band leaves out its worst node, which is drawn if it stands out.
    const cut = values.length > 2 ? Math.ceil((values.length - 1) * 0.05) : 0;
    const [low = 0, middle = 0, high = 0] = [cut, values.length >> 1, values.length - 1 - cut].map((at) => values[at]);
    return { column, low, middle, high, isEmpty: !values.length };
  }).filter(({ isEmpty }) => !isEmpty);
  if (!band.length) return [];
  const distances = rows.map((row, index) => ({
    node: nodes[index],
    points: band.flatMap(({ column }) =>
      Number.isFinite(row[column]) ? { column, value: row[column] as number } : [],
    ),
    worst: Math.max(
      ...band.map(({ column, middle }) => ((isHighBad ? 1 : -1) * ((row[column] as number) - middle)) / middle || 0),
    ),
  }));
  const all = distances.filter(({ worst }) => worst > outlying).sort((a, b) => b.worst - a.worst);
  const outliers = all.slice(0, MOST_OUTLIERS);
  const values = [
    ...band.flatMap(({ low, high }) => [low, high]),
    ...outliers.flatMap(({ points }) => points.map(({ value }) => value)),
  ];
  const marks = ticks(Math.min(...values) * 0.97, Math.max(...values) * 1.03);
  const { length } = timeAxis(seconds);
  const [x, y] = [scale([0, length], FRAME.left, FRAME.right), scale(marks, FRAME.bottom, FRAME.top)];
  const xOf = (column: number): number => x((length * (column + 1)) / columns);
  const point = (column: number, value: number): string => `${xOf(column)},${y(value)}`;
  return {
    title,
    band: [
      ...band.map(({ column, high }) => point(column, high)),
      ...band.toReversed().map(({ column, low }) => point(column, low)),
    ].join(" "),
    median: band.map(({ column, middle }) => point(column, middle)).join(" "),
    outliers: outliers.map(({ node, points }, index) => {
      const { column = 0, value = 0 } = points.at(-1) ?? {};
      const line = points.map((one) => point(one.column, one.value)).join(" ");
      return { node, index, line, end: { x: xOf(column), y: y(value) } };
    }),
    more: all.length - outliers.length,
    rows: marks.map((label) => ({ label, y: y(label) })),
    times: ticks(0, length)
      .filter((mark) => mark <= length)
      .map((mark) => ({ label: rounded(mark), x: x(mark) })),
  };
}

/** Time is each node's own under load, so one that was repaired and began again lines up with the rest. */
export function soakPlots(record: AcceptanceRecord, nodes: string[], seconds: number, segments: number): object {
  const tables = tabulate(record, nodes, Math.min(MOST_COLUMNS, segments), seconds);
  return {
    unit: timeAxis(seconds).unit,
    plots: PLOTTED.flatMap((plotted, index) => plotOf(plotted, tables[index] ?? [], nodes, seconds)),
  };
}
