// Time per layer, read from the raw records.

const COLD_LAYERS = "single cold timings";
const WHY_COLD =
  "An older benchbook timed each layer once in a repetition, and cold, so these may overstate.";
const LAYERS_HEIGHT = 240; // without the layers' names

/** Returns each layer's median time over the repetitions, in running order. */
function layerTimes(record, pass) {
  const steps = record.repetitions.map((each) => each.timings[pass]?.layers_s ?? {});
  const defined = (record.cell.problem.layers ?? []).map((layer) => layer.name);
  const names = new Set([...defined, ...steps.flatMap(Object.keys)]);
  const times = [...names].map((name) => [
    name,
    steps.filter((step) => Object.hasOwn(step, name)).map((step) => step[name]),
  ]);
  return new Map(times.filter(([, values]) => values.length).map(([name, values]) => [name, median(values)]));
}

async function drawLayers(rows, pass, width) {
  const all = lines(rows, (row) => row.id);
  const records = await Promise.all(all.map((line) => rawRecord(line.rows[0])));
  const times = records.map((record) => layerTimes(record, pass));
  const names = [...new Set(times.flatMap((each) => [...each.keys()]))];
  const traces = all.map(({ rows: [row], name, bar }, i) => {
    const [own, total] = [[...times[i]], sum([...times[i].values()])];
    const algorithms = new Map(Object.entries(records[i].repetitions[0].algorithms ?? {}));
    const text = (_, j) => [
      `${own[j][0]}: ${duration(own[j][1])}, ${percent(own[j][1] / total)} of all layers`,
      algorithms.get(own[j][0]),
      row.cold_layers && "a single cold timing",
    ];
    const x = own.map(([layer]) => names.indexOf(layer));
    const y = own.map(([, time]) => time);
    const legend = row.cold_layers ? `${name} (${COLD_LAYERS})` : name;
    return { type: "bar", name: legend, marker: bar, x, y, ...pointing(Array(own.length).fill(row), text) };
  });
  // Where not all names fit, the slowest layers keep theirs.
  const labels = names.map((name) => linesOf(name, 220, 11.5));
  const gap = (15 * most(labels.map((each) => each.length)) * names.length) / (width - 70);
  const slowest = (x) => most(times.map((each) => each.get(names[x]) ?? 0));
  const tickvals = [];
  for (const x of [...names.keys()].sort((a, b) => slowest(b) - slowest(a))) {
    if (tickvals.every((taken) => Math.abs(taken - x) >= gap)) tickvals.push(x);
  }
  const longest = Math.min(220, most(tickvals.map((x) => widthOf(names[x], 11.5))));
  const isUpright = names.length > 30 || width < 450 || longest > 80;
  const xaxis = {
    tickvals,
    ticktext: tickvals.map((x) => labels[x].join("<br>")),
    tickangle: isUpright ? -90 : -45,
    range: [-0.6, names.length - 0.4],
    zeroline: false,
    showgrid: false,
  };
  return {
    traces,
    height: LAYERS_HEIGHT + longest,
    layout: {
      xaxis,
      yaxis: timeAxis([1e-12, ...traces.flatMap((trace) => trace.y)], { log: false }),
      bargap: 0.25,
    },
  };
}

const hasLayers = (row) => row.layers && row.raw;

const layersView = {
  name: "Layers",
  has: (rows) => rows.some(hasLayers),
  lead: "Where the time goes, in running order. A bar is the median over repetitions. Layers are timed in extra steps between the samples, unless a chart says otherwise.",
  menus: (rows) => passMenu(rows.filter(hasLayers)),
  show(rows) {
    const layered = rows.filter(hasLayers);
    const make = (own) => {
      const [pass, first] = [passFor(own), own[0]];
      const timed = own.filter((row) => row.times[pass]);
      const cold = distinct(timed, (row) => row.cold_layers && row.engine).filter(Boolean);
      const whose = timed.every((row) => row.cold_layers) ? "" : ` for ${cold.join(", ")}`;
      const caution = cold.length > 0 && COLD_LAYERS + whose;
      const subtitle = joined(PASS_NAMES[pass], first.place, caution);
      const wide = first.layers > 32;
      return card({
        topic: "Layers",
        title: workTitle(first),
        subtitle,
        rows: { workload: first.workload },
        wide,
        height: LAYERS_HEIGHT + 60,
        notes: caution && note(false, WHY_COLD),
        draw: (width) => drawLayers(timed, pass, width),
      });
    };
    const groups = groupBy(layered, (row) => `${row.work} ${row.place}`).sort(
      (a, b) => (a[0].layers > 32) - (b[0].layers > 32),
    );
    return cards(groups, make, { large: true });
  },
};
