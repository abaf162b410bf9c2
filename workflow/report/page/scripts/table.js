// The table. DataTables sorts and pages it; the filters choose its rows.

const PAGE_LENGTH = 50;
const TAGS_IN_A_ROW = 3;
const clipped = (text) => h("span.clipped", { title: text }, text);
const doubted = (row, ...children) => h(row.unchecked ? "span.doubted" : "span", {}, children);

function timeCell(row, pass) {
  const name = statistic(row, pass);
  const [value, spread, unit] = durationParts(
    typical(row, pass),
    name === "mean" ? row.times[pass].std : null,
  );
  const cell = doubted(
    row,
    name !== "mean" && h("small", {}, `${name} `),
    h(row.disqualified ? "span" : "b", {}, value),
    h("small.spread", {}, spread),
    h("span", {}, unit, dagger(row)),
  );
  cell.classList.add("time");
  return cell;
}

function tagBadges({ tags }) {
  const badges = tags
    .slice(0, TAGS_IN_A_ROW)
    .map((tag) => h("span.badge.tag", { title: tag.note }, tag.label));
  const others = tags.slice(TAGS_IN_A_ROW).map((tag) => tag.label);
  const more = others.length > 0 && h("span.badge.tag", { title: others.join(", ") }, `+${others.length}`);
  return tags.length > 0 && h("span.badges", {}, badges, more);
}

/** The workload's cell also holds what a narrow table has no columns for. */
function workloadCell(row) {
  const folded = joined(row.sequence_length && `sequence ${row.sequence_length}`, shownDtype(row));
  const beneath = [
    joined(...workDetails({ ...row, version: null }), row.family ?? row.engine),
    row.setting?.replaceAll(",", ", "),
    data.places.length > 1 && row.place,
    row.status !== "ok" && [row.status, row.reason].filter(Boolean).join(": "),
  ];
  return h(
    "span",
    {},
    link({ record: row.id }, clipped(row.workload)),
    row.version && h("small.clipped", {}, row.version),
    h("small.folded.clipped", {}, folded),
    beneath.map((text) => text && h("small.narrow.clipped", {}, text)),
    tagBadges(row),
  );
}

function engineCell(row) {
  const swatch = h(row.unchecked ? "span.swatch.hollow" : "span.swatch", {
    style: `color: var(--series-${seriesIndex(row)})`,
  });
  return h(
    "span.clipped.engine",
    { title: joined(row.engine, row.engine_version) },
    swatch,
    row.family ?? row.engine,
    " ",
    h("small", {}, row.engine_version),
    row.setting && h("span.setting", {}, row.setting.replaceAll(",", ", ")),
  );
}

function statusCell(row) {
  const words = row.status === "ok" ? row.imported && `from ${sourceName(row)}` : row.reason;
  const why = words && h("small.clipped.reason", { title: words }, words);
  return h("span", {}, h("span.badges", {}, statusBadges(row)), why);
}

const platformName = (row) => joined(...new Set([row.platform, row.machine]));
const placeName = (row) => data.places.length > 1 && row.place !== platformName(row) && row.place;

function platformCell(row) {
  const place = placeName(row) && h("small.clipped", { title: row.place }, row.place);
  return h("span", {}, clipped(platformName(row)), place);
}

function relativeCell({ relative: { value, low, high, by } }) {
  const basis = { sample: "alternated by sample", process: "alternated by process", apart: "measured apart" };
  const title = by
    ? joined(low && `95% interval ${figure(low)} to ${figure(high)}`, basis[by])
    : "the fastest";
  return h(by ? "span" : "b", { title }, `${value.toFixed(2)}×`);
}

const STATUS_ORDER = ["failed", "skipped", "unchecked", "warnings", "checked"];
const field = (key, title, style, more) => ({ key, title, style, value: (row) => row[key], ...more });
const rateField = (key, title) =>
  field(key, title, "number", {
    show: (row) => doubted(row, figure(row[key]), dagger(row)),
    optional: true,
    ranks: true,
  });
const COLUMNS = [
  field("workload", "Workload", "", { show: workloadCell }),
  field("batch_size", "Batch", "number roomy"),
  field("sequence_length", "Sequence", "number roomy folds", { optional: true }),
  field("dtype", "Dtype", "roomy folds", { value: shownDtype, optional: true }),
  field("engine", "Engine", "roomy", { show: engineCell }),
  ...PASSES.map((pass) =>
    field(pass, `${pass.toUpperCase()} time`, "number", {
      value: (row) => typical(row, pass),
      show: (row) => timeCell(row, pass),
      optional: pass === "bw",
      ranks: true,
    }),
  ),
  field("relative", "Relative", "number", {
    value: (row) => row.relative?.value,
    show: relativeCell,
    optional: true,
  }),
  field("status", "Status", "", {
    value: (row) => STATUS_ORDER.findIndex((name) => STATUSES.get(name)(row)),
    show: statusCell,
  }),
  field("platform", "Platform", "platform", {
    value: (row) => joined(platformName(row), placeName(row)) || null,
    show: platformCell,
  }),
  rateField("gflops", "GFLOP/s"),
  rateField("gbytes_per_s", "GB/s"),
  field("type", "Type", "minor"),
  field("threads", "Threads", "number minor"),
  field("num_batches", "Batches", "number minor"),
  field("cpu", "CPU", "minor"),
  field("gpgpu", "GPGPU", "minor"),
  field("os", "OS", "minor"),
  field("user", "User", "minor"),
  field("date", "Date (UTC)", "minor", { show: (row) => h("span", {}, when(row.date)) }),
  field("id", "ID", "minor", { show: (row) => h("code", {}, row.id) }),
];

const table = { api: null, drawing: false, resetHeads: null };

function buildTable() {
  // In both directions, disqualified times come after the others, and what is unknown comes last.
  function compare(sign, [a, aIsBarred], [b, bIsBarred]) {
    if (a == null || b == null) return (a == null) - (b == null);
    return aIsBarred - bIsBarred || sign * (typeof a === "number" ? a - b : collate(a, b));
  }
  DataTable.type("known", { order: { asc: (a, b) => compare(1, a, b), desc: (a, b) => compare(-1, a, b) } });

  table.api = new DataTable(byId("results"), {
    data: [],
    columns: COLUMNS.map((column) => ({
      title: column.title,
      className: column.style,
      type: "known",
      data: null,
      render(row, purpose) {
        const value = column.value(row);
        if (purpose !== "display") return [value, Boolean(column.ranks && row.disqualified)];
        return value == null ? "" : (column.show?.(row) ?? clipped(String(value)));
      },
    })),
    order: [],
    searching: false,
    autoWidth: false,
    orderClasses: false,
    orderDescReverse: false,
    pageLength: PAGE_LENGTH,
    lengthMenu: [25, PAGE_LENGTH, 100, 500],
    layout: { topStart: null, topEnd: null, bottomStart: "pageLength", bottomEnd: "paging" },
    language: { emptyTable: "No record matches.", lengthMenu: "_MENU_ rows a page" },
  });
  table.resetHeads = oneTabStop(byId("results").tHead, "[tabindex]");
  table.api.on("draw", () => {
    if (table.drawing) return;
    rememberTable();
    fitTable();
    table.resetHeads();
    queueMicrotask(showTableTop); // DataTables first gives the focus back to its paging button.
  });
  table.api.on("click", "tbody tr", (event) => {
    const row = table.api.row(event.currentTarget).data();
    if (row && !event.target.closest("a") && getSelection().isCollapsed) {
      event.currentTarget.querySelector("a").focus({ preventScroll: true }); // Closing the record returns here.
      go({ record: row.id });
    }
  });
  const frame = byId("results").parentElement;
  const hint = () =>
    frame.parentElement.classList.toggle(
      "goes-on",
      frame.scrollLeft + frame.clientWidth < frame.scrollWidth - 1,
    );
  frame.addEventListener("scroll", hint);
  for (const element of [frame, byId("results")]) new ResizeObserver(hint).observe(element);
  addEventListener("resize", fitTable);
  byId("table-view").append(
    h(
      "p.key",
      {},
      "Times are per batch, as mean ± standard deviation over repetitions. FW is the forward pass, BW the backward pass and FWBW both. ",
      "Rates are of the forward pass, by the textbook count. Relative is the time over the fastest checked one for the same work, machine and threads; point at it for its interval. ",
      data.rows.some((row) => row.disqualified) &&
        "A disqualified time may be no measure of the work, as its warning says, so it is not ranked. ",
      data.rows.some((row) => row.unchecked) && h("i", {}, "† Not checked against a reference by benchbook."),
    ),
  );
}

/** Packs the table only as tightly as it takes to have all columns up to Platform in view. */
function fitTable() {
  const [results, frame] = [byId("results"), byId("results").parentElement];
  const last = results.querySelector("th.platform");
  const steps = ["snug", "tight", "tightest"];
  results.classList.remove(...steps);
  if (!last || matchMedia("(max-width: 640px)").matches) return;
  for (const step of steps) {
    if (last.offsetLeft + last.offsetWidth > frame.clientWidth) results.classList.add(step);
  }
}

function showTableTop() {
  const frame = byId("results").parentElement;
  frame.scrollTop = 0;
  if (frame.getBoundingClientRect().top < 0) byId("count").scrollIntoView();
}

function rememberTable() {
  const order = table.api.order().filter(([, direction]) => direction);
  const { page, length } = table.api.page.info();
  remember({
    sort: order.map(([index, direction]) => (direction === "desc" ? "-" : "") + COLUMNS[index].key).join(),
    page: page && page + 1,
    rows: length !== PAGE_LENGTH && length,
  });
  drawn = screenKey();
}

function showTable(rows) {
  const order = (state.get("sort") ?? "").split(",").flatMap((term) => {
    const index = COLUMNS.findIndex((column) => column.key === term.replace(/^-/, ""));
    return index < 0 ? [] : [[index, term.startsWith("-") ? "desc" : "asc"]];
  });
  const number = (key, otherwise) =>
    /^[1-9]\d{0,5}$/.test(state.get(key)) ? Number(state.get(key)) : otherwise;
  const length = number("rows", PAGE_LENGTH);
  const page = Math.min(number("page", 1), Math.ceil(rows.length / length)) - 1;
  table.drawing = true;
  const isEmpty = (column) => (rows.length ? rows : data.rows).every((row) => column.value(row) == null);
  const hidden = (column) => (column.optional || matchMedia("(max-width: 640px)").matches) && isEmpty(column);
  table.api.clear();
  COLUMNS.forEach((column, index) => table.api.column(index).visible(!hidden(column), false));
  table.api.rows.add(rows).order(order).page.len(length).draw();
  if (page > 0) table.api.page(page).draw("page");
  table.drawing = false;
  byId("results").parentElement.scrollTop = 0;
  fitTable();
  table.resetHeads();
  byId("table-view").querySelector(".dt-layout-table + .dt-layout-row").hidden =
    rows.length <= Math.min(length, 25);
}
