// Each cell's times in order, with the steps that analysis/history.py found.

const STEP_STYLES = {
  slower: { words: "slower", colour: "series-4" },
  faster: { words: "faster", colour: "series-2" },
  machine: { words: "the machine's pace moved too", colour: "muted" },
  unchecked: { words: "in unchecked times", colour: "muted" },
};

const shortCommit = (commit) => commit && commit.replace(/^([0-9a-f]{7})[0-9a-f]+/, "$1");
const isRegression = (step) => step.kind === "slower";

/** Returns these cells' series: slowdowns first, then other changes, then checked ones, then the rest. */
function historiesOf(rows) {
  const cell = (row) => `${row.work} ${row.series} ${row.threads}`;
  const cells = new Set(rows.map(cell));
  const last = ({ ids }) => data.byId.get(ids.at(-1));
  const news = (each) =>
    [
      each.steps.some(isRegression),
      each.steps.length,
      each.suspects.length,
      each.unconfirmed,
      last(each).checked,
      true,
    ].findIndex(Boolean);
  return data.histories
    .filter((each) => cells.has(cell(last(each))))
    .sort((a, b) => news(a) - news(b) || b.ids.length - a.ids.length);
}

/** Says what a step is and what it rests on, and gives the command that finds its commit. */
function stepNote(step, row, isSuspect) {
  const place = step.commit
    ? `commit ${shortCommit(step.commit)}`
    : (when(row.date) ?? `run ${step.index + 1}`);
  const isDenied = step.paired && step.kind === "machine";
  const byPairs = step.paired && !isDenied;
  const finding = isSuspect
    ? "suspected, but noise may explain it"
    : isDenied
      ? `the machine, since paired ratios moved by only ${change(step.paired_ratio)}`
      : STEP_STYLES[step.kind].words;
  const times = `from ${duration(step.before_s)} to ${duration(step.after_s)}`;
  return note(
    isRegression(step) && !isSuspect,
    `${change(step.ratio)}${byPairs ? " by paired ratios" : ""}, ${finding}: ${byPairs ? "the times went " : ""}${times} at `,
    link({ record: row.id }, place),
    step.bisect && commandLine(step.bisect),
  );
}

function historyCard({ pass, statistic: name, ids, seconds, steps, suspects, unconfirmed, failures }) {
  const rows = ids.map((id) => data.byId.get(id));
  const last = rows.at(-1);
  const byCommit = distinct(rows, (row) => row.commit).filter(Boolean).length > 1;
  const sameDay = distinct(rows, (row) => row.date?.slice(0, 10)).length === 1;
  const tick = (row, i) =>
    byCommit && row.commit
      ? shortCommit(row.commit)
      : row.date
        ? row.date.slice(...(sameDay ? [11, 16] : [0, 10]))
        : `run ${i + 1}`;

  function draw(width) {
    const { marker, line } = look(seriesIndex(last), false);
    const symbol = rows.map((row) => marker.symbol + (row.unchecked ? "-open" : ""));
    const text = (row, i) => [
      duration(seconds[i]) + dagger(row),
      joined(when(row.date), shortCommit(row.commit)),
    ];
    const points = {
      x: rows.map((_, i) => i),
      y: seconds,
      mode: rows.length > 500 ? "markers" : "lines+markers",
      marker: { color: marker.color, symbol, size: rows.length > 500 ? 2 : rows.length > 80 ? 4 : 7 },
      line: { ...line, width: 0.8, dash: rows.every((row) => row.unchecked) ? "dot" : "solid" },
      ...pointing(rows, text),
    };
    const edges = [0, ...steps.map((step) => step.index), rows.length].map((index) => index - 0.5);
    const levels = steps.length ? [steps[0].before_s, ...steps.map((step) => step.after_s)] : [];
    const marks = [...steps, ...suspects];
    const isSuspect = (i) => i >= steps.length;
    const inks = marks.map((step, i) => colour(isSuspect(i) ? "doubt" : STEP_STYLES[step.kind].colour));
    const fullHeight = { yref: "paper", y0: 0, y1: 1 };
    const shapes = [
      ...marks.map(({ plausible: [from, to] }, i) => ({
        type: "rect",
        x0: from - 0.5,
        x1: to - 0.5,
        ...fullHeight,
        fillcolor: inks[i],
        opacity: 0.12,
        line: { width: 0 },
      })),
      ...levels.map((y, i) => ({
        type: "line",
        x0: edges[i],
        x1: edges[i + 1],
        y0: y,
        y1: y,
        line: { color: colour("text"), width: 1.2 },
        opacity: 0.6,
      })),
      ...inks.map((color, i) => ({
        type: "line",
        x0: marks[i].index - 0.5,
        x1: marks[i].index - 0.5,
        ...fullHeight,
        line: { color, width: 1.5, dash: isSuspect(i) ? "dot" : "dash" },
      })),
    ];
    const annotations = marks.map((step, i) => ({
      x: step.index - 0.5,
      y: 1,
      yref: "paper",
      yanchor: "bottom",
      showarrow: false,
      text: `<b>${change(step.ratio)}${isSuspect(i) ? "?" : ""}</b>`,
      xanchor: step.index > 0.9 * rows.length ? "right" : "center",
      font: { color: inks[i], size: 12 },
    }));
    const every = Math.ceil((100 * rows.length) / (width - 60));
    const hasRoom = (i) => ((rows.length - 0.5 - i) / rows.length) * (width - 60) >= 30; // for half of a label
    const tickvals = points.x.filter((i) => i % every === (every - 1) >> 1 && hasRoom(i));
    const xaxis = {
      range: [-0.5, rows.length - 0.5],
      tickvals,
      ticktext: tickvals.map((i) => wrapped(tick(rows[i], i), 92, 11.5)),
      tickangle: 0,
      ticks: "outside",
      tickcolor: colour("edge"),
      showgrid: false,
      zeroline: false,
    };
    return {
      traces: [points],
      layout: { showlegend: false, shapes, annotations, xaxis, yaxis: timeAxis(seconds), margin: { t: 22 } },
      zoom: rows.length > 80,
    };
  }

  const notes = [...steps, ...suspects].map((step) =>
    stepNote(step, rows[step.index], suspects.includes(step)),
  );
  if (unconfirmed && !suspects.some((step) => step.index === rows.length - unconfirmed[0])) {
    const few = count(unconfirmed[0], "record is", "records are");
    notes.push(note(false, `${change(unconfirmed[1])} lately, but ${few} too few to call it a step`));
  }
  if (failures.length) {
    const newest = data.byId.get(failures.at(-1));
    const at = link({ record: newest.id }, shortCommit(newest.commit) ?? when(newest.date) ?? newest.id);
    notes.push(note(true, `${count(failures.length, "failed run")} with no time, the last at `, at));
  }
  const subtitle = joined(last.engine + dagger(last), `${name} of ${PASS_NAMES[pass]}`, whereText(last));
  return card({
    topic: "History",
    title: workTitle(last),
    subtitle,
    rows: { workload: last.workload, engine: last.engine, machine: last.place, all: "1", sort: "-date" },
    height: 230,
    draw,
    notes,
  });
}

function stepsHighlight(rows) {
  const steps = historiesOf(rows).flatMap(({ ids, steps }) =>
    steps.filter(isRegression).map((step) => ({ ...step, row: data.byId.get(ids[step.index]) })),
  );
  const newest = steps.toSorted((a, b) => collate(b.row.date, a.row.date) || b.ratio - a.ratio)[0];
  const number = distinct(steps, (step) => step.row).length; // Two passes of one record count once.
  return (
    newest && {
      topic: number > 1 ? `Latest of ${whole(number)} slowdowns` : "Slowdown",
      value: change(newest.ratio),
      text: workTitle(newest.row),
      detail: joined(newest.row.engine, shortCommit(newest.commit), newest.row.date.slice(0, 10)),
      goal: { ...NO_FILTERS, view: "history" },
      bad: true,
    }
  );
}

const historyView = {
  name: "History",
  has: (rows) => historiesOf(rows).length,
  lead: "Every record of a cell, in order, with slowdowns first. A dashed line marks a step, at the first record that shows it, and a band where else it may begin. A dotted line marks a suspected step. The command beneath finds its commit.",
  show: (rows) =>
    cards(historiesOf(rows), historyCard, { large: data.histories.some(({ ids }) => ids.length > 10) }),
};
