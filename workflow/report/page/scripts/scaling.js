// Throughput against batch size, and against threads.

const SWEEPS = [
  {
    title: "Batch size",
    along: (row) => row.batch_size,
    card: (row) => `${row.workload_id} ${dtypeOf(row)}`,
    line: lineKey,
    name: (row) => workTitle({ ...row, batch_size: null, variant: null }),
  },
  {
    title: "Threads",
    along: (row) => row.threads,
    card: (row) => row.work,
    line: (row) => `${row.series} ${!row.unchecked}`,
    name: workTitle,
    ideal: true,
  },
];

/** Returns the pass and the rows of each card on which some line has two points or more. */
function sweepCards(sweep, rows) {
  const usable = rows.filter((row) => row.status === "ok" && sweep.along(row));
  return groupBy(usable, sweep.card).flatMap((own) => {
    const swept = (some) =>
      groupBy(some, sweep.line)
        .filter((line) => varies(line, sweep.along))
        .flat();
    const pass = passFor(swept(own));
    const timed = own.filter((row) => row.times[pass]?.mean);
    return swept(timed).length ? [{ pass, rows: timed.sort((a, b) => sweep.along(a) - sweep.along(b)) }] : [];
  });
}

function sweepCard(sweep, { rows, pass }) {
  const first = ownFirst(rows);
  const inFlops = !first.batch_size && pass === "fw" && first.gflops;
  const unit = first.batch_size ? "inputs/s" : inFlops ? "GFLOP/s" : "calls/s";
  const work = (row) => row.batch_size ?? (inFlops ? row.gflops * row.times.fw.mean : 1);
  const rate = (row, name = "mean") => row.times[pass][name] && work(row) / row.times[pass][name];

  function draw() {
    const all = lines(rows, sweep.line, { threads: !sweep.ideal });
    const traces = all.map(({ rows: own, name, marker, line }) => {
      const [y, lows, highs] = ["mean", "max", "min"].map((name) => own.map((row) => rate(row, name)));
      const error_y = whiskers(y, lows, highs, line.color);
      const text = (row) => [`${figure(rate(row))} ${unit}`, timeText(row, pass)];
      const x = own.map(sweep.along);
      return { x, y, mode: "lines+markers", name, marker, line, error_y, ...pointing(own, text) };
    });
    const ideals = (sweep.ideal ? traces : []).map(({ x, y, line }) => ({
      x,
      y: x.map((threads) => (y[0] * threads) / x[0]),
      mode: "lines",
      line: { color: line.color, width: 1, dash: "dash" },
      opacity: 0.5,
      hoverinfo: "skip",
      showlegend: false,
    }));
    const [xs, ys] = [distinct(rows, sweep.along), [...traces, ...ideals].flatMap((trace) => trace.y)];
    const xaxis = {
      title: sweep.title.toLowerCase(),
      type: isWide(xs, 8) ? "log" : "linear",
      tickvals: xs,
      ticktext: xs.map(whole),
      zeroline: false,
    };
    const yaxis = {
      title: unit,
      ...(isWide(ys)
        ? logAxis(ys)
        : { rangemode: "tozero", separatethousands: true, exponentformat: "none" }),
    };
    return { traces: [...ideals, ...traces], layout: { xaxis, yaxis } };
  }

  const subtitle = joined(PASS_NAMES[pass], distinct(rows, (row) => row.place).length === 1 && first.place);
  const topic = `Scaling with ${sweep.title.toLowerCase()}`;
  return card({ topic, title: sweep.name(first), subtitle, rows: { workload: first.workload }, draw });
}

const scalingView = {
  name: "Scaling",
  has: (rows) => SWEEPS.some((sweep) => sweepCards(sweep, rows).length),
  lead: "Throughput from the mean time, so higher is better. Whiskers span the repetitions. Against threads, a thin dashed line is perfect scaling.",
  menus: passMenu,
  show: (rows) =>
    SWEEPS.map((sweep) =>
      cards(sweepCards(sweep, rows), (each) => sweepCard(sweep, each), { title: sweep.title }),
    ),
};
