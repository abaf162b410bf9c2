// What all charts share: colours, axes, and the cards that hold them. plotly draws them.

const SERIES_COLOURS = 8;
const SYMBOLS = [
  "circle",
  "square",
  "diamond",
  "triangle-up",
  "triangle-down",
  "pentagon",
  "star",
  "hexagram",
];
const CARDS_AT_FIRST = 12;

/** Returns a colour of the style sheet, in the present theme. */
function colour(name) {
  const probe = document.body.appendChild(h("i", { style: `color: var(--${name})`, hidden: true }));
  const value = getComputedStyle(probe).color;
  probe.remove();
  return value;
}

/** An engine on a machine keeps its colour in every view. Imports share the colours that ours leave. */
const seriesRanks = once(() => {
  const largestFirst = (rows, key) =>
    groupBy(rows, key).sort((a, b) => b.length - a.length || collate(key(a[0]), key(b[0])));
  const groups = largestFirst(data.current, (row) => row.place).flatMap((own) =>
    largestFirst(own, (row) => row.series),
  );
  const [ours, theirs] = [false, true].map((imported) =>
    groups.filter(([row]) => Boolean(row.imported) === imported),
  );
  const kept = Math.min(ours.length, SERIES_COLOURS - 2);
  return new Map([
    ...ours.map(([row], rank) => [row.series, { rank, index: rank % SERIES_COLOURS }]),
    ...theirs.map(([row], i) => [
      row.series,
      { rank: ours.length + i, index: kept + (i % (SERIES_COLOURS - kept)) },
    ]),
  ]);
});
const seriesRank = (row) => seriesRanks().get(row.series)?.rank ?? 0;
const seriesIndex = (row) => seriesRanks().get(row.series)?.index ?? 0;
const lineKey = (row) => `${row.series} ${row.threads} ${!row.unchecked}`;

/** Groups rows into a chart's lines. Of lines that share a colour, each is paler and has another marker. */
function lines(rows, key = lineKey, options = {}) {
  const name = namer(rows, options);
  const groups = groupBy(rows, key).sort(
    (a, b) => seriesRank(a[0]) - seriesRank(b[0]) || b[0].threads - a[0].threads,
  );
  return groups.map((own, i) => {
    const index = seriesIndex(own[0]);
    const before = groups.slice(0, i).filter(([row]) => seriesIndex(row) === index).length;
    return { rows: own, name: joined(...name(own[0])), ...look(index, own[0].unchecked, before) };
  });
}

/** Returns the styles of a series' markers, lines and bars. Unchecked ones are hollow, dotted or hatched. */
function look(index, unchecked, variant = 0) {
  const color = colour(`series-${index}`).replace(
    /^rgb\((.*)\)/,
    `rgba($1, ${(0.25 + 0.75 * 0.45 ** variant).toFixed(2)})`,
  );
  const hatching = {
    color: colour("card"),
    line: { color, width: 1 },
    pattern: { shape: "/", fgcolor: color, bgcolor: colour("card"), size: 5, solidity: 0.3 },
  };
  return {
    marker: {
      color,
      size: 8,
      symbol: SYMBOLS[(index + 3 * variant) % SYMBOLS.length] + (unchecked ? "-open" : ""),
      line: { color: unchecked ? color : colour("card"), width: unchecked ? 1.5 : 0.5 },
    },
    line: { color, width: 2, dash: unchecked ? "dot" : "solid" },
    bar: unchecked ? hatching : { color },
  };
}

/** Gives each point its hover text, and the ID of the record that a click opens. */
function pointing(rows, text) {
  const hover = (row, i) => {
    const parts = [
      joined(row.engine, whereText(row)),
      text(row, i),
      row.unchecked && `† unchecked: ${row.unchecked}`,
      warningKinds(row),
    ];
    const details = parts.flat().filter(Boolean);
    return [`<b>${hoverLines(workTitle(row))}</b>`, ...details.map(hoverLines)].join("<br>");
  };
  return { hovertext: rows.map(hover), hoverinfo: "text", customdata: rows.map((row) => row.id) };
}

/** Returns error bars from each low to each high. */
function whiskers(values, lows, highs, color) {
  const reach = (ends, sign) => ends.map((end, i) => (end == null ? 0 : sign * (end - values[i])));
  return {
    type: "data",
    symmetric: false,
    array: reach(highs, 1),
    arrayminus: reach(lows, -1),
    color,
    thickness: 1.2,
    width: 3,
  };
}

const isWide = (values, ratio = 30) => most(values) > ratio * least(values);

function logAxis(values, text = (value) => (value < 10 ? String(value) : whole(value)), ticks = 7) {
  const [low, high] = [Math.log10(least(values)), Math.log10(most(values))];
  const margin = Math.max(0.06 * (high - low), high - low < 0.5 ? 0.2 : 0);
  const range = [low - margin, high + margin];
  const span = range[1] - range[0];
  const steps = [
    [1, 1.5, 2, 3, 5, 7],
    [1, 2, 5],
  ].find((each) => each.length * span <= ticks) ?? [1];
  const tickvals = [];
  for (let power = Math.floor(range[0]); power <= range[1]; power += Math.ceil(span / ticks)) {
    tickvals.push(...steps.map((step) => Number(`${step}e${power}`)));
  }
  return { type: "log", range, tickvals, ticktext: tickvals.map(text), tickangle: 0 };
}

function roundTime(seconds, [unit, scale] = timeUnit(seconds)) {
  return `${Number((seconds / scale).toPrecision(4))} ${unit}`;
}

/** Returns a time axis, labelled in ns to s. It starts at zero, or is logarithmic if the range is wide. */
function timeAxis(values, { log = isWide(values), ticks = 5 } = {}) {
  if (log) return logAxis(values, (value) => roundTime(value), ticks + 1);
  const top = 1.08 * most(values);
  const power = 10 ** Math.floor(Math.log10(top / ticks));
  const step = power * [1, 2, 5, 10].find((each) => each * power * ticks >= top);
  const tickvals = Array.from({ length: Math.floor(top / step) + 1 }, (_, i) => i * step);
  const text = (value) => (value ? roundTime(value, timeUnit(tickvals.at(-1))) : "0");
  return { range: [0, top], tickvals, ticktext: tickvals.map(text), tickangle: 0 };
}
/** Returns a vertical axis with one labelled strip for each text, from the top down. */
function stripAxis(ticktext) {
  const tickfont = { color: colour("text"), size: 12 };
  const range = [ticktext.length - 0.5, -0.5];
  return { range, tickvals: [...ticktext.keys()], ticktext, tickfont, zeroline: false };
}

/**
 * Draws a chart. `draw` takes the width, and may return a height to replace the usual one.
 * The names of its traces and the titles of its axes are plain text, which is wrapped and escaped here.
 */
async function plot(element, description, usualHeight, draw) {
  await loadLibrary("charts");
  const width = element.clientWidth;
  const { traces, layout, height = usualHeight, zoom = false } = await draw(width);
  if (!element.isConnected || !width) return;
  const legendHeight = layout.showlegend === false ? 0 : fitLegend(traces, width);
  element.style.height = `${Math.ceil(height + legendHeight)}px`;
  const [text, muted, line, card] = ["text", "muted", "line", "card"].map(colour);
  const family = getComputedStyle(element).fontFamily;
  const zooms = zoom && matchMedia("(pointer: fine)").matches; // On a phone, a drag must scroll the page.
  const axis = ({ title, ...own }, length) => ({
    gridcolor: line,
    zerolinecolor: colour("edge"),
    automargin: true,
    fixedrange: !zooms,
    ticklabelstandoff: 4,
    title: { text: title && wrapped(title, length, 11.5), standoff: 8, font: { size: 11.5 } },
    ...own,
  });
  await Plotly.newPlot(
    element,
    traces,
    {
      width,
      height: element.clientHeight,
      font: { family, size: 11.5, color: muted },
      paper_bgcolor: card,
      plot_bgcolor: card,
      showlegend: true,
      legend: {
        orientation: "h",
        x: 0,
        y: 1,
        yanchor: "bottom",
        maxheight: element.clientHeight,
        font: { color: text },
      },
      hovermode: "closest",
      hoverlabel: {
        bgcolor: card,
        bordercolor: colour("edge"),
        align: "left",
        font: { family, size: 12, color: text },
      },
      modebar: { bgcolor: "rgba(0,0,0,0)", color: muted, activecolor: text },
      dragmode: zooms && "zoom",
      ...layout,
      margin: { l: 8, r: 12, t: 10, b: 24, ...layout.margin },
      xaxis: axis(layout.xaxis, width - 120),
      yaxis: axis(layout.yaxis, height - 100),
    },
    {
      displaylogo: false,
      displayModeBar: matchMedia("(pointer: fine)").matches && "hover",
      modeBarButtons: [zooms ? ["resetScale2d", "toImage"] : ["toImage"]],
      toImageButtonOptions: { format: "svg", filename: fileNameOf(description) },
    },
  );
  element.on("plotly_click", ({ points }) => points[0].customdata && go({ record: points[0].customdata }));
}

let plotting = Promise.resolve();

/** Returns an element for a chart. Charts are drawn one after another, so that the page stays responsive. */
function chart(description, height, draw) {
  const element = h("div.chart", { style: `height: ${height}px`, role: "img", "aria-label": description });
  let drawnWidth = null;
  function enqueue() {
    element.setAttribute("aria-busy", true);
    plotting = plotting.then(async () => {
      await new Promise((next) => setTimeout(next));
      while (element.isConnected && element.clientWidth !== drawnWidth) {
        drawnWidth = element.clientWidth;
        await plot(element, description, height, draw).catch(reportError);
      }
      element.removeAttribute("aria-busy");
    });
  }
  // Labels are wrapped to the width, so another width needs a new drawing.
  const observer = new ResizeObserver(() => {
    if (!element.isConnected) observer.disconnect();
    else if (!element.hasAttribute("aria-busy") && element.clientWidth !== drawnWidth) enqueue();
  });
  observer.observe(element);
  enqueue();
  return element;
}

function clearCharts(within) {
  for (const element of within.querySelectorAll(".js-plotly-plot")) Plotly.purge(element);
  return within;
}
const note = (bad, ...children) => h(bad ? "p.note.bad" : "p.note", {}, children);

/** Returns a card. Its title links to the table, with the filters in `rows`. `topic` says what its chart plots. */
function card({ title, subtitle, topic, rows, height = 260, wide = false, draw, notes = [] }) {
  const heading = h("h3", {}, rows ? link({ view: null, page: null, ...rows }, title) : title);
  const caption = h("figcaption", {}, heading, h("small", {}, subtitle));
  return h(
    wide ? "figure.card.wide" : "figure.card",
    {},
    caption,
    draw && chart(joined(topic, title, subtitle), height, draw),
    notes,
  );
}

/** Returns a grid of cards. Only the first few are made until the reader asks for more. */
function cards(items, make, { title, above, large = false } = {}) {
  if (!items.length) return null;
  const grid = h(large ? "div.cards.large" : "div.cards");
  const more = h("button.more", { type: "button", onclick: () => add(2 * CARDS_AT_FIRST) });
  function add(number) {
    const from = grid.children.length;
    grid.append(...items.slice(from, from + number).map(make));
    more.hidden = grid.children.length === items.length;
    more.textContent = `Show more (${whole(items.length - grid.children.length)} left)`;
  }
  add(CARDS_AT_FIRST);
  return h("section", {}, title && h("h2", {}, title), above, grid, more);
}

/** Returns a menu for a key of the URL. A choice also writes the keys in `others`. */
function menu(name, key, options, chosen, others = {}) {
  const onchange = (event) => go({ ...others, [key]: event.target.value });
  const entries = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h("label", {}, name, h("select", { id: `choose-${key}`, onchange }, entries));
}

/** Returns the chosen pass if some row has it, and otherwise the one that most rows have. */
const passFor = (rows) =>
  PASSES.find((pass) => pass === state.get("pass") && rows.some((row) => row.times[pass])) ??
  commonPass(rows);

function passMenu(rows) {
  const passes = PASSES.filter((pass) => rows.some((row) => row.times[pass]));
  const options = [["", "the longest shared"], ...passes.map((pass) => [pass, PASS_NAMES[pass]])];
  return passes.length > 1 && menu("Pass", "pass", options, state.get("pass") ?? "");
}
