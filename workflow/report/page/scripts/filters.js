// The search box and the menus. They narrow every view alike.

const STATUSES = new Map([
  ["checked", (row) => row.checked],
  ["unchecked", (row) => row.unchecked],
  ["warnings", (row) => row.warnings.length],
  ["failed", (row) => row.status === "failed"],
  ["skipped", (row) => row.status === "skipped"],
]);

const byField = (field) => ({
  values: () => distinct(data.rows, (row) => row[field]).sort(collate),
  test: (value) => (row) => row[field] === value,
});

const FACETS = {
  kind: {
    ...byField("op"),
    all: "All kinds",
    values: () => distinct(data.rows, (row) => row.op), // The rows come sorted by kind.
    name: kindTitle,
  },
  workload: {
    ...byField("workload"),
    all: "All workloads",
    test(name) {
      // The same work may have been recorded under another name, so this goes by its ID.
      const ids = new Set(data.rows.filter((row) => row.workload === name).map((row) => row.workload_id));
      return (row) => ids.has(row.workload_id);
    },
  },
  dtype: {
    all: "All dtypes",
    values: () => distinct(data.rows, dtypeOf).sort(collate),
    test: (name) => (row) => dtypeOf(row) === name,
  },
  engine: {
    all: "All engines",
    // An engine's name without its params stands for all its settings.
    values: () => [...new Set(data.rows.flatMap((row) => [row.family ?? row.engine, row.engine]))].sort(collate),
    test: (name) => (row) => row.engine === name || row.family === name,
  },
  machine: { ...byField("place"), all: "All machines" },
  status: {
    all: "Any status",
    values: () => [...STATUSES.keys()].filter((name) => data.rows.some(STATUSES.get(name))),
    test: (name) => STATUSES.get(name) ?? (() => false),
  },
};
const FILTER_KEYS = ["q", ...Object.keys(FACETS)];
const NO_FILTERS = Object.fromEntries([...FILTER_KEYS, "page"].map((key) => [key, null]));
const SEARCHED =
  "id alias type engine engine_version workload dtype platform machine place cpu gpgpu os status reason user date source commit".split(
    " ",
  );

function buildFilters() {
  let typing;
  const search = h("input", {
    type: "search",
    name: "q",
    placeholder: "Search names, IDs and commits",
    title: "Every word must match, and none that has a minus before it. Press / to come here.",
    "aria-label": "Search",
    "aria-keyshortcuts": "/",
    oninput() {
      clearTimeout(typing);
      typing = setTimeout(() => go({ q: search.value, page: null }), 150);
    },
  });
  const menus = Object.entries(FACETS).map(([key, facet]) => {
    const values = facet.values();
    const onchange = (event) => go({ [key]: event.target.value, page: null });
    const options = values.map((value) => h("option", { value }, facet.name?.(value) ?? value));
    const all = h("option", { value: "" }, facet.all);
    return h(
      "select",
      { name: key, "aria-label": `Filter by ${key}`, hidden: values.length < 2, onchange },
      all,
      options,
    );
  });
  fill(byId("filters"), search, menus).addEventListener("submit", (event) => event.preventDefault());
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, select") || byId("record").open) return;
    event.preventDefault();
    search.focus();
  });
}

function showFilters() {
  const fields = byId("filters").elements;
  for (const key of FILTER_KEYS) {
    const value = state.get(key) ?? "";
    if (key !== "q" && ![...fields[key].options].some((option) => option.value === value)) {
      fields[key].append(h("option", { value }, value)); // The link was made for another store.
      fields[key].hidden = false;
    }
    if (fields[key].value !== value) fields[key].value = value;
    fields[key].classList.toggle("set", Boolean(value));
  }
}

function filtered(rows) {
  const tests = Object.entries(FACETS).flatMap(([key, facet]) =>
    state.has(key) ? [facet.test(state.get(key))] : [],
  );
  const text = (row) =>
    (row.text ??= [...SEARCHED.map((key) => row[key]), ...row.warnings].join("\n").toLowerCase());
  for (const word of (state.get("q") ?? "").toLowerCase().split(/\s+/).filter(Boolean)) {
    const barred = word.length > 1 && word.startsWith("-");
    tests.push((row) => text(row).includes(barred ? word.slice(1) : word) !== barred);
  }
  return rows.filter((row) => tests.every((test) => test(row)));
}

/** Says how many rows the view shows, with buttons that bring in the others. */
function showCount(view, rows) {
  const everything = view === "table" && state.has("all");
  const narrowed = FILTER_KEYS.some((key) => state.has(key));
  const total = everything ? count(data.rows.length, "record") : count(data.current.length, "cell");
  const earlier = view === "table" && !everything ? filtered(data.rows).length - rows.length : 0;
  const button = (text, onclick) => h("button.link", { type: "button", onclick }, text);
  fill(
    byId("count"),
    narrowed ? `${whole(rows.length)} of ${total}` : total,
    earlier > 0 && ", each by its newest record",
    earlier > 0 && button(`Show ${count(earlier, "earlier record")}`, () => go({ all: "1", page: null })),
    everything && button("Show only each cell's newest", () => go({ all: null, page: null })),
    narrowed && button("Clear filters", () => go(NO_FILTERS)),
    byId("left-out") && button("What this page leaves out", () => byId("left-out").scrollIntoView()),
  );
  byId("count").hidden = view !== "table" && !narrowed;
}
