// The rows, and what all views say about them. rows.py gives their fields.

const PASSES = ["fwbw", "fw", "bw"];
const PASS_NAMES = { fwbw: "forward + backward", fw: "forward", bw: "backward" };
const KIND_TITLES = new Map([
  ["network", "Networks"],
  ["conv", "Convolutions"],
  ["gemm", "Matrix products"],
  ["gemm_bin", "Binary products"],
  ["reduce", "Reductions"],
  ["file", "Workload files"],
  ["module", "PyTorch modules"],
  ["other", "Other workloads"],
]);

/** An operator without a title of its own goes by its name, so `layer_norm` becomes "Layer norm". */
const kindTitle = (op) => KIND_TITLES.get(op) ?? op[0].toUpperCase() + op.slice(1).replaceAll("_", " ");

/** An import that states no type is taken to be in the usual one. */
const USUAL_DTYPE = "float32";
const dtypeOf = (row) => row.dtype ?? USUAL_DTYPE;

/** Returns a row's type if the page has any but the usual one. Otherwise no view names the types. */
const shownDtype = (row) => (data.hasDtypes && row.dtype) || null;

/** The tools whose name a record gives only in short. */
const TOOLS = new Map([
  ["ck", "Collective Knowledge"],
  ["gbench", "Google Benchmark"],
]);
const sourceName = (row) => TOOLS.get(row.source) ?? row.source;

const data = { rows: [], byId: new Map() };

async function loadRows() {
  const [content, spans] = await Promise.all(
    ["data", "spans"].map(async (name) => (await unpack(name)).json()),
  );
  Object.assign(data, content);
  for (const row of data.rows) {
    row.raw = spans[row.id];
    row.place = data.places[row.place];
    row.work = JSON.stringify([row.workload_id, row.batch_size, dtypeOf(row), row.function]);
    row.series = JSON.stringify([row.engine, row.place]);
    row.tags = [];
    data.byId.set(row.id, row);
  }
  for (const tag of data.tags.toReversed()) {
    tag.rows = tag.rows.map((position) => data.rows[position]);
    for (const row of tag.rows) row.tags.push(tag);
  }
  data.hasDtypes = data.rows.some((row) => dtypeOf(row) !== USUAL_DTYPE);
  groupBy(data.rows, (row) => row.work).forEach(splitByPasses);
  groupBy(
    data.rows.filter((row) => row.workload_code),
    (row) => row.workload,
  ).forEach(nameVersions);
  data.current = data.rows.filter((row) => row.current);
  const ranked = data.current.filter((row) => row.ratios);
  for (const rivals of groupBy(ranked, (row) => row.rivals)) {
    const pass = commonPass(rivals);
    for (const row of rivals) row.relative = row.ratios[pass];
  }
}

/** Returns the rows that an ID, an alias or the start of either may mean, as the commands find them. */
function rowsCalled(name) {
  const text = name.trim().toLowerCase();
  const exact = data.byId.get(text) ?? data.byId.get(data.aliases.find(([alias]) => alias === text)?.[1]);
  if (exact) return [exact];
  const aliased = new Set(data.aliases.filter(([alias]) => alias.startsWith(text)).map(([, id]) => id));
  return data.rows.filter((row) => row.id.startsWith(text) || aliased.has(row.id));
}

/** Where one engine has run the same work with different passes, each choice of passes is a work of its own. */
function splitByPasses(rows) {
  const byEngine = groupBy(rows, (row) => `${row.series} ${row.threads}`);
  if (!byEngine.some((own) => varies(own, (row) => row.passes))) return;
  for (const row of rows) {
    row.variant = ` (${row.passes})`;
    row.work += row.variant;
  }
}

/** An edited workload file is another workload under the same name, so each version shows its code's hash. */
function nameVersions(rows) {
  if (!varies(rows, (row) => row.workload_code)) return;
  for (const row of rows) row.version = `code ${row.workload_code.slice(0, 8)}`;
}

/** Returns what to compare these rows by: their ratios if they were ranked together, or else their times. */
function scorer(rows, pass) {
  const together = rows.every((row) => row.ratios?.[pass] && row.rivals === rows[0].rivals);
  return (row) => (together ? row.ratios[pass].value : typical(row, pass));
}

/** Pairs each row that has this pass with its time over the lowest. A row without a rival is left out. */
function overLowest(rivals, pass) {
  const timed = rivals.filter((row) => row.times[pass]);
  const score = scorer(timed, pass);
  const lowest = least(timed.map(score));
  return timed.length > 1 ? timed.map((row) => [row, score(row) / lowest]) : [];
}

const mayWin = (row) => row.checked && !row.disqualified;

/** Groups the rivals that a chart or card sums up: the same work, on the same processor and threads. */
function contests(rows) {
  return groupBy(rows.filter(mayWin), (row) => `${row.work} ${row.threads} ${row.place}`);
}

/** Returns the pass that most of these rows have. A tie goes to FWBW, and then to FW. */
function commonPass(rows) {
  const counts = PASSES.map((pass) => rows.filter((row) => row.times[pass]).length);
  return PASSES[counts.indexOf(most(counts))];
}

/** An import may have no mean. Whatever stands in for it is shown under its own name. */
const statistic = (row, pass) => ["mean", "median", "min"].find((name) => row.times[pass]?.[name] != null);
const typical = (row, pass) => row.times[pass]?.[statistic(row, pass)];
const timedPasses = (row) => PASSES.filter((pass) => row.times[pass]);
const dagger = (row) => (row.unchecked ? "†" : "");

function timeText(row, pass, withSpread = true) {
  const name = statistic(row, pass);
  const text = duration(typical(row, pass), withSpread && name === "mean" ? row.times[pass].std : null);
  return `${name === "mean" ? "" : `${name} `}${text}${dagger(row)}`;
}

/** Lists what sets a row's work apart from other work under the same name. */
const workDetails = (row) =>
  [
    row.batch_size && `batch ${row.batch_size}`,
    row.sequence_length && `sequence ${row.sequence_length}`,
    shownDtype(row),
    row.version,
  ].filter(Boolean);
const workTitle = (row) => [row.workload, ...workDetails(row)].join(", ") + (row.variant ?? "");
const threadsText = (row) => row.threads && count(row.threads, "thread");
const whereText = (row) => joined(row.place, threadsText(row));
const warningKinds = (row) => [...new Set(row.warnings)].join(", ");
const ownFirst = (rows) => rows.find((row) => !row.imported) ?? rows[0];

/** Names a row among others by its engine, and by whatever else differs between them. */
function namer(rows, { threads = true } = {}) {
  const byPlace = varies(rows, (row) => row.place);
  const bySeries = groupBy(rows, (row) => row.series);
  const byThreads = threads && bySeries.some((own) => varies(own, (row) => row.threads));
  return (row) => [
    (row.family ?? row.engine) + dagger(row),
    joined(row.setting, byPlace && row.place, byThreads && threadsText(row)),
  ];
}

const bestSetting = (row) => `best setting${row.lead.beyond_noise ? "" : ", no clear lead"}`;

function statusOf(row) {
  if (row.status !== "ok") return row.status;
  return row.disqualified ? "disqualified" : row.unchecked ? "unchecked" : "checked";
}

function statusBadges(row) {
  const kinds =
    row.warnings.length &&
    h("span.badge.warned", { title: warningKinds(row) }, count(row.warnings.length, "warning"));
  if (row.status !== "ok") return [h(`span.badge.${row.status}`, { title: row.reason }, row.status)];
  const proof = row.unchecked
    ? h("span.badge.unchecked", { title: row.unchecked }, "unchecked")
    : h("span.badge", {}, "✓ checked");
  const barred = h("span.badge.failed", { title: warningKinds(row) }, "disqualified");
  const best = row.lead && h("span.badge", {}, bestSetting(row));
  return [row.disqualified ? barred : proof, kinds || null, best];
}
