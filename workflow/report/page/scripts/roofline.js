// The roofline: each forward pass against the peaks that were measured on its machine and threads.

const onRoofline = (row) => row.peaks && row.gflops && row.gbytes_per_s; // Only a float32 row has peaks.

function rooflineCard(rows) {
  const [gflops, bandwidth] = [0, 1].map((i) => most(rows.map((row) => row.peaks[i])));
  const intensity = (row) => row.gflops / row.gbytes_per_s;
  const roof = (x) => Math.min(gflops, x * bandwidth);
  const ridge = gflops / bandwidth;

  function draw() {
    const text = (row) => [
      `${figure(row.gflops)} GFLOP/s, ${percent(row.gflops / roof(intensity(row)))} of the roof`,
      `${figure(intensity(row))} FLOP per byte`,
    ];
    const points = lines(rows).map(({ rows: own, name, marker }, i) => ({
      x: own.map(intensity),
      y: own.map((row) => row.gflops),
      mode: "markers",
      name,
      legendrank: i,
      marker: { ...marker, size: 9, opacity: 0.85 },
      ...pointing(own, text),
    }));
    const xaxis = {
      title: "arithmetic intensity (FLOP per byte)",
      ...logAxis([...rows.map(intensity), ridge / 8, ridge * 8]),
    };
    const x = [10 ** xaxis.range[0], ridge, 10 ** xaxis.range[1]];
    const yaxis = {
      title: "effective GFLOP/s",
      ...logAxis([...rows.map((row) => row.gflops), roof(x[0]), 1.5 * gflops]),
    };
    const ceiling = (name, from, dash) => {
      const ends = x.slice(from, from + 2);
      return {
        x: ends,
        y: ends.map(roof),
        name,
        mode: "lines",
        line: { color: colour("muted"), width: 1.5, dash },
        hoverinfo: "skip",
        legendrank: 2000,
      };
    };
    const roofs = [
      ceiling(`memory, ${figure(bandwidth)} GB/s`, 0, "dash"),
      ceiling(`compute, ${figure(gflops)} GFLOP/s`, 1, "solid"),
    ];
    return { traces: [...roofs, ...points.reverse()], layout: { xaxis, yaxis }, zoom: true };
  }

  return {
    topic: "Roofline",
    title: rows[0].place,
    subtitle: joined(shownDtype(rows[0]), threadsText(rows[0]), count(rows.length, "cell")),
    rows: { machine: rows[0].place },
    height: 460,
    draw,
  };
}

const rooflineView = {
  name: "Roofline",
  has: (rows) => rows.some(onRoofline),
  lead:
    "Forward passes in float32 under the machine's measured peaks: a copy too large for any cache, and multiply-adds with nothing else to do. " +
    "Operations and bytes are textbook counts, so Winograd or FFT can pass the flat roof, and data that stays in cache the sloping one.",
  show(rows) {
    const groups = groupBy(rows.filter(onRoofline), (row) => `${row.threads} ${row.place}`).sort(
      (a, b) => b.length - a.length,
    );
    return cards(groups, (own) => card({ ...rooflineCard(own), wide: groups.length === 1 }), { large: true });
  },
};
