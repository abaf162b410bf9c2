// One record in full, in a panel over the page.

function facts(pairs) {
  const known = pairs.filter(([, value]) => value != null && value !== "" && value !== false);
  const entries = known.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]);
  return entries.length > 0 && h("dl.facts", {}, entries);
}

/** Takes columns as [head, cells, whether they are numbers], and leaves out those without any value. */
function plainTable(columns) {
  const shown = columns.filter(([, cells]) => cells.some((cell) => cell != null && cell !== ""));
  function tableRow(tag, contentOf) {
    const cells = shown.map((column) => h(column[2] ? `${tag}.number` : tag, {}, contentOf(column)));
    return h("tr", {}, cells);
  }
  const head = tableRow("th", ([name]) => name);
  const body = columns[0][1].map((_, i) => tableRow("td", ([, cells]) => cells[i]));
  return h("div.scrolls", {}, h("table.plain", {}, h("thead", {}, head), h("tbody", {}, body)));
}

const section = (title, ...children) =>
  children.flat().some(Boolean) && h("section", {}, h("h3", {}, title), children);
const folded = (summary, content) => h("details", {}, h("summary", {}, summary), content);
const pairsText = (object, between) =>
  Object.entries(object ?? {})
    .map((pair) => pair.join(between))
    .join(", ");
const withCode = (text) => text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? h("code", {}, part) : part));

async function copy(text, source) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    getSelection().selectAllChildren(source); // Plain http has no clipboard API.
    return document.execCommand("copy");
  }
}

/** Returns a shell command with a button that copies it. */
function commandLine(text) {
  const code = h("code", {}, text);
  const said = h("span.muted", { role: "status" });
  async function onclick() {
    said.textContent = (await copy(text, code)) ? "✓ Copied" : "Press Ctrl+C to copy it";
  }
  return h("span.command", {}, code, h("button.link", { type: "button", onclick }, "Copy"), said);
}

function actions(row) {
  const command = row.replay && h("code", {}, row.replay);
  const said = h("span.muted", { role: "status" });
  async function copyCommand() {
    said.textContent = (await copy(row.replay, command)) ? "✓ Copied" : "Press Ctrl+C to copy it";
  }
  async function download() {
    const href = URL.createObjectURL(new Blob([await rawFile(row)], { type: "application/json" }));
    h("a", { href, download: `${row.id}.json` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    said.textContent = `To add it to your store: benchbook import ${row.id}.json`;
  }
  return h(
    "div.actions",
    {},
    command && h("button.primary", { type: "button", onclick: copyCommand }, "Copy replay command"),
    h("button", { type: "button", onclick: download, disabled: !row.raw }, "Download record"),
    command,
    said,
  );
}

function timesSection(row, record) {
  const passes = timedPasses(row);
  const column = (head, time) => [
    head,
    passes.map((pass) => (time(pass) != null && duration(time(pass)) + dagger(row)) || null),
    true,
  ];
  const stated = (key) => (pass) => record?.imported?.times[pass]?.[key];
  const columns = [
    ["Pass", passes.map((pass) => h("abbr", { title: PASS_NAMES[pass] }, pass.toUpperCase()))],
    ...["min", "median", "mean", "max", "std"].map((name) => column(name, (pass) => row.times[pass][name])),
    column("expected value", stated("expected_s")),
    column("half range", stated("half_range_s")),
    column("first call", (pass) => record?.repetitions?.[0]?.timings[pass].first_call_s),
  ];
  const rate = (value, unit, peak) =>
    value &&
    `${figure(value)} ${unit}${dagger(row)}${peak ? `, ${percent(value / peak)} of the measured peak` : ""}`;
  const rates = [
    ["FW compute", rate(row.gflops, "GFLOP/s", row.peaks?.[0])],
    ["FW traffic", rate(row.gbytes_per_s, "GB/s", row.peaks?.[1])],
  ];
  return passes.length > 0 && section("Time per batch", plainTable(columns), facts(rates));
}

function samplesSection(row, record) {
  const samplesOf = (pass) =>
    record.imported
      ? record.imported.times[pass].values_s.map((value) => [value])
      : record.repetitions.map((each) => each.timings[pass].samples_s);
  const passes = timedPasses(row).filter((pass) => samplesOf(pass).flat().length > 1);
  const parts = passes.map((pass) => {
    const repetitions = samplesOf(pass);
    function draw() {
      const { marker, line } = look(seriesIndex(row), row.unchecked);
      const points = repetitions.flatMap((samples, r) => [
        ...samples.map((time, i) => [r + 0.65 + (0.7 * (i + 0.5)) / samples.length, time]),
        [null, null],
      ]);
      const trace = {
        x: points.map(([x]) => x),
        y: points.map(([, y]) => y),
        hovertext: points.map(([, y]) => duration(y)),
        hoverinfo: "text",
        mode: "lines+markers",
        marker: { ...marker, size: 6 },
        line: { ...line, width: 1 },
      };
      const xaxis = {
        title: "repetition",
        range: [0.5, repetitions.length + 0.5],
        dtick: Math.ceil(repetitions.length / 15),
        showgrid: false,
      };
      return {
        traces: [trace],
        layout: {
          showlegend: false,
          xaxis,
          yaxis: { title: pass.toUpperCase(), ...timeAxis(repetitions.flat(), { ticks: 4 }) },
        },
      };
    }
    return chart(joined("Samples", workTitle(row), row.engine, PASS_NAMES[pass], row.id), 150, draw);
  });
  const listing = passes.flatMap((pass) =>
    samplesOf(pass).map((samples, r) => [
      `${pass.toUpperCase()}, repetition ${r + 1}`,
      samples.map((time) => duration(time)).join(", "),
    ]),
  );
  return passes.length > 0 && section("Samples", parts, folded("As numbers", facts(listing)));
}

const assignments = (pairs) => pairs.map((pair) => pair.join("=")).join(", ");

/** Describes a user's workload file. A record that ended early has no outline of its arrays. */
function fileSection(row, { cell: { problem } }) {
  const arrays = (role, tensors = []) =>
    tensors.map(({ name, dtype, shape }) => [role, `${name}: ${dtype} [${shape.join(", ")}]`]);
  const known = facts([
    ["File", joined(problem.file, `code ${problem.code}`)],
    ["Keys", assignments(problem.keys ?? [])],
    ["Dtype", row.dtype],
    ...arrays("Input", problem.outline?.inputs),
    ...arrays("Output", problem.outline?.outputs),
  ]);
  return section(problem.op === "module" ? "PyTorch module" : "Workload file", known);
}

const ELEMENT_LIMIT = 1e-3; // A check that states no limit for its largest error has this one.

function checksSection(record) {
  const all = (record.repetitions ?? []).flatMap((each) => each.checks);
  const isExact = (check) => check.kind === "output" && check.max_error == null; // integers and booleans
  const worst = groupBy(all, (check) => `${check.kind} ${isExact(check)}`).map((own) =>
    own.reduce((a, b) => (b.rel_error * a.limit > a.rel_error * b.limit ? b : a)),
  );
  const errors = (key) => worst.map((check) => (isExact(check) ? null : check[key]?.toExponential(1)));
  const shares = (key) =>
    worst.map((check) => (isExact(check) ? `${Number((100 * check[key]).toPrecision(3))}%` : null));
  const elementLimit = (check) =>
    check.max_error == null ? null : (check.max_limit ?? ELEMENT_LIMIT).toExponential(1);
  const columns = [
    ["Nearest its limit", worst.map((check) => [...new Set([check.kind, check.name])].join(" "))],
    ["Relative L2 error", errors("rel_error"), true],
    ["Limit", errors("limit"), true],
    ["Largest error / RMS", errors("max_error"), true],
    ["Its limit", worst.map(elementLimit), true],
    ["Elements that differ", shares("rel_error"), true],
    ["Allowed", shares("limit"), true],
  ];
  return worst.length > 0 && section("Checks against the float64 reference", plainTable(columns));
}

function layersSection(row, record) {
  const times = timedPasses(row)
    .map((pass) => [pass, layerTimes(record, pass)])
    .filter(([, each]) => each.size);
  const algorithms = new Map(Object.entries(record.repetitions[0].algorithms ?? {}));
  if (!times.length) return section("Algorithms", facts([...algorithms]));
  const names = [...times[0][1].keys()];
  const columns = [
    ["Layer", names],
    ...times.map(([pass, each]) => [pass.toUpperCase(), names.map((name) => duration(each.get(name))), true]),
    ["Algorithm", names.map((name) => algorithms.get(name))],
  ];
  const others = facts([...algorithms].filter(([name]) => !names.includes(name)));
  const summary = `Times and algorithms of ${count(names.length, "layer")}`;
  const title = row.cold_layers ? `Layers, as ${COLD_LAYERS}` : "Layers";
  const caution = row.cold_layers && h("p.muted", {}, WHY_COLD);
  return section(title, caution, folded(summary, plainTable(columns)), others);
}

function tagsSection({ tags }) {
  const goal = (tag) => ({ ...NO_FILTERS, view: null, record: null, tag: tag.label });
  return section("Tags", facts(tags.map((tag) => [link(goal(tag), tag.label), aboutTag(tag)])));
}

function machineSection(row, { machine = {} } = {}) {
  const caches = Object.entries(machine.caches ?? {}).map(([name, bytes]) => `${name} ${size(bytes)}`);
  const gpus = (machine.gpus ?? []).map((gpu) =>
    joined(gpu.name, gpu.memory_bytes && size(gpu.memory_bytes)),
  );
  return section(
    "Machine",
    facts([
      ["Platform", joined(...new Set([row.platform, row.machine]))],
      ["CPU", joined(row.cpu, machine.architecture, machine.vector)],
      [
        "Cores",
        joined(
          machine.cores && count(machine.cores, "core"),
          machine.logical_cpus && count(machine.logical_cpus, "hardware thread"),
          machine.cpu_quota && `a quota of ${machine.cpu_quota}`,
        ),
      ],
      ["Caches", caches.join(", ")],
      ["Memory", machine.memory_bytes && size(machine.memory_bytes)],
      ["GPGPU", joined(gpus.join("; ") || row.gpgpu, machine.gpu_driver && `driver ${machine.gpu_driver}`)],
      ["Measured peaks", row.peaks && `${figure(row.peaks[0])} GFLOP/s, ${figure(row.peaks[1])} GB/s`],
      ["OS", joined(row.os, machine.kernel)],
      ["Runs in", joined(...[machine.virtualization, machine.container].filter((each) => each !== "none"))],
      ["Governor", machine.governor],
    ]),
  );
}

function aboutSection(row, record = {}) {
  const { settings, software, cell, imported } = record;
  const memory = most((record.repetitions ?? []).map((each) => each.peak_memory_bytes ?? 0));
  const compiling = (record.repetitions ?? []).map((each) => each.compile_s).filter((time) => time != null);
  const original =
    record.replay_of &&
    (data.byId.has(record.replay_of)
      ? link({ record: record.replay_of }, record.replay_of)
      : record.replay_of);
  return section(
    "Record",
    facts([
      ["ID", joined(row.id, row.alias && `also ${row.alias}`)],
      ["Date (UTC)", when(row.date)],
      ["User", row.user],
      ["Source", sourceName(row)],
      ["Replay of", original],
      ["Shape", row.shape],
      ["Dtype", !row.workload_code && shownDtype(row)],
      [
        "Sampling",
        joined(
          row.repetitions && count(row.repetitions, "repetition"),
          row.num_batches && `${count(row.num_batches, "batch", "batches")} each`,
          settings && `seed ${settings.seed}`,
          settings?.cold_cache && "cold cache",
        ),
      ],
      ["Peak memory", memory > 0 && size(memory)],
      ["Compile time", compiling.map((time) => duration(time)).join(", ")],
      ["Commit", row.commit],
      [
        "Engine",
        joined(
          row.engine,
          row.engine_version,
          cell?.engine.code_hash && `code ${cell.engine.code_hash}`,
          software?.restored && "older code, from its snapshot",
        ),
      ],
      ["Params", assignments(Object.entries(cell?.engine.params ?? {}))],
      [
        "Libraries",
        joined(software?.python && `Python ${software.python}`, pairsText(cell?.engine.libraries, " ")),
      ],
      ["Environment", pairsText(settings?.environment, "=")],
      ...Object.entries(imported?.stated ?? {}).map(([name, value]) => [`Stated ${name}`, value]),
      ...(imported?.assumptions ?? []).map((text) => ["Assumed", text]),
    ]),
  );
}

function recordBody(row, record) {
  const [reason, warnings] = record ? [record.reason, record.warnings ?? []] : [row.reason, row.warnings];
  const notice = (head, text, style = "") =>
    h(`p.notice${style}`, {}, h("b", {}, head), withCode(text ?? ""));
  return [
    actions(row),
    row.status === "failed" && notice("Failed: ", reason, ".bad"),
    row.status === "skipped" && notice("Skipped: ", reason),
    row.unchecked &&
      notice("† Unchecked: ", `${row.unchecked}. benchbook has not compared the outputs with its reference.`),
    warnings.map((text) => notice(...text.match(/^([^:]*:?)(.*)$/s).slice(1))),
    !record &&
      notice(
        "Left out to keep the page small: ",
        `this record's samples, checks, log and file. Where the store is, run \`benchbook show ${row.id}\`.`,
      ),
    tagsSection(row),
    record?.log && section("Log", h("pre", {}, record.log)),
    record && row.workload_code && fileSection(row, record),
    timesSection(row, record),
    record && [
      samplesSection(row, record),
      checksSection(record),
      record.repetitions?.length > 0 && layersSection(row, record),
    ],
    machineSection(row, record),
    aboutSection(row, record),
  ];
}

const MOST_CHOICES = 20;

/** Says why a name in the URL opens no record, and lists those that it may mean. */
function unresolved(name, rows) {
  if (!rows.length) {
    const retracted = data.retracted ? ", or the record may be retracted" : "";
    return h(
      "p",
      {},
      `This page has no record ${name}. The link may be for a newer or an older page${retracted}.`,
    );
  }
  const choice = (row) => [
    link({ record: row.id }, h("code", {}, row.id)),
    joined(workTitle(row), row.engine, row.alias),
  ];
  const first = rows.length > MOST_CHOICES ? ` These are the first ${MOST_CHOICES}.` : "";
  return [
    h("p", {}, `${name} is the start of the IDs or aliases of ${count(rows.length, "record")}.${first}`),
    facts(rows.slice(0, MOST_CHOICES).map(choice)),
  ];
}

let openId = null;

function buildRecordPanel() {
  const panel = byId("record");
  panel.addEventListener("click", (event) => event.target === panel && panel.close());
  panel.addEventListener(
    "close",
    () => panel.open || !state.has("record") || go({ record: null }, { amend: true }),
  );
}

async function showRecord() {
  const [panel, id] = [byId("record"), state.get("record")];
  if (id === openId) return;
  openId = id;
  if (!id) return panel.close();
  const rows = rowsCalled(id);
  const row = rows.length === 1 ? rows[0] : null;
  const record = row?.raw && (await rawRecord(row));
  if (id !== openId) return;
  const title = h(
    "h2",
    { id: "record-title" },
    row ? workTitle(row) : rows.length ? "This ID is ambiguous" : "No such record",
  );
  const about = row && h("p.muted", {}, joined(row.engine, whereText(row)), " ", statusBadges(row)[0]);
  const close = h("button", { type: "button", onclick: () => panel.close() }, "Close");
  const body = row ? recordBody(row, record) : unresolved(id, rows);
  fill(clearCharts(panel), h("header", {}, h("div", {}, title, about), close), h("div", {}, body));
  if (!panel.open) panel.showModal();
  close.focus();
  panel.scrollTop = 0;
}
