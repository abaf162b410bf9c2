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
  tag: {
    all: "Any tag",
    fewest: 1,
    values: () => data.tags.map((tag) => tag.label).reverse(),
    test: () => () => true, // A tag chooses which records there are to filter: see `candidates`.
  },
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
  batch: {
    all: "Any batch",
    values: () =>
      distinct(data.rows, (row) => row.batch_size)
        .filter(Boolean)
        .map(String)
        .sort(collate),
    name: (size) => `batch ${size}`,
    test: (size) => (row) => String(row.batch_size) === size,
  },
  dtype: {
    all: "All dtypes",
    values: () => distinct(data.rows, dtypeOf).sort(collate),
    test: (name) => (row) => dtypeOf(row) === name,
  },
  engine: {
    all: "All engines",
    // An engine's name without its params stands for all its settings.
    values: () =>
      [...new Set(data.rows.flatMap((row) => [row.family ?? row.engine, row.engine]))].sort(collate),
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

function buildFilters() {
  let typing = null;
  let gesture = {}; // All that is typed until the box is left, or Enter is pressed, is one step for Back.
  function apply() {
    if (typing === null) return;
    clearTimeout(typing);
    typing = null;
    go({ q: search.value, page: null }, { gesture });
  }
  function finish() {
    apply();
    gesture = {};
  }
  const search = h("input", {
    type: "search",
    name: "q",
    placeholder: "Search: alexnet batch 8",
    title:
      "Every word must match, and none that has a minus before it. Press / to come here, and ↓ for the rows.",
    autocomplete: "off",
    "aria-label": "Search",
    "aria-keyshortcuts": "/",
    oninput() {
      clearTimeout(typing);
      typing = setTimeout(apply, 150);
    },
    onblur: finish,
  });
  const menus = Object.entries(FACETS).map(([key, facet]) => {
    const values = facet.values();
    const onchange = (event) => go({ [key]: event.target.value, page: null });
    const options = values.map((value) => h("option", { value }, facet.name?.(value) ?? value));
    const all = h("option", { value: "" }, facet.all);
    return h(
      "select",
      { name: key, "aria-label": `Filter by ${key}`, hidden: values.length < (facet.fewest ?? 2), onchange },
      all,
      options,
    );
  });
  fill(byId("filters"), search, menus).addEventListener("submit", (event) => {
    event.preventDefault();
    finish();
  });
}

function showFilters(view) {
  const fields = byId("filters").elements;
  fields.tag.disabled = view === "compare";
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

/** Returns the rows that a view shows if no filter but the tag is set. */
function candidates(view) {
  const own = CHART_VIEWS.get(view)?.rows?.();
  if (own) return own;
  if (state.get("tag")) return tagCalled(state.get("tag"))?.rows ?? [];
  if (view !== "table") return data.current;
  if (state.has("all")) return data.rows;
  const sought = new Set(tagsSought(state.get("q") ?? "").flatMap((tag) => tag.rows));
  return sought.size ? data.rows.filter((row) => row.current || sought.has(row)) : data.current;
}

function filtered(rows) {
  const chosen = Object.entries(FACETS).filter(([key]) => state.get(key));
  const tests = [
    ...chosen.map(([key, facet]) => facet.test(state.get(key))),
    ...searchTests(state.get("q") ?? ""),
  ];
  return rows.filter((row) => tests.every((test) => test(row)));
}

/** Says how many rows the view shows, with buttons that bring in the others. */
function showCount(view, rows, among) {
  const tag = view !== "compare" && state.get("tag");
  const everything = among === data.rows;
  const narrowed = FILTER_KEYS.some((key) => state.get(key));
  const total =
    count(among.length, among === data.current ? "cell" : "record") + (tag ? ` tagged ${tag}` : "");
  const earlier = view === "table" && !everything && !tag ? filtered(data.rows).length - rows.length : 0;
  const button = (text, onclick) => h("button.link", { type: "button", onclick }, text);
  fill(
    byId("count"),
    narrowed && !(tag && rows.length === among.length) ? `${whole(rows.length)} of ${total}` : total,
    earlier > 0 && among === data.current && ", each by its newest record",
    tag && tagCalled(tag)?.note ? h("q", {}, tagCalled(tag).note) : null,
    earlier > 0 && button(`Show ${count(earlier, "earlier record")}`, () => go({ all: "1", page: null })),
    everything && button("Show only each cell's newest", () => go({ all: null, page: null })),
    narrowed && button("Clear filters", () => go(NO_FILTERS)),
    byId("left-out") && button("What this page leaves out", () => byId("left-out").scrollIntoView()),
  );
  byId("count").hidden = view !== "table" && !narrowed;
}
