// The table. DataTables sorts and pages it; the filters choose its rows.

const PAGE_LENGTH = 50;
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
    h("small", {}, spread),
    unit,
    dagger(row),
  );
  cell.classList.add("time");
  return cell;
}

function workloadCell(row) {
  const beneath = [
    joined(...workDetails({ ...row, version: null }), row.family ?? row.engine),
    row.setting?.replaceAll(",", ", "),
    data.places.length > 1 && row.place,
  ];
  return h(
    "span",
    {},
    link({ record: row.id }, clipped(row.workload)),
    row.version && h("small.clipped", {}, row.version),
    beneath.map((text) => text && h("small.narrow.clipped", {}, text)),
  );
}

function engineCell(row) {
  const swatch = h(row.unchecked ? "span.swatch.hollow" : "span.swatch", {
    style: `color: var(--series-${seriesIndex(row)})`,
  });
  const place = data.places.length > 1 && h("small.clipped", {}, row.place);
  return h(
    "span.clipped",
    { title: joined(row.engine, row.engine_version) },
    swatch,
    row.family ?? row.engine,
    " ",
    h("small", {}, row.engine_version),
    row.setting && h("span.clipped", {}, row.setting),
    place,
  );
}

function relativeCell({ relative: { value, low, high, by } }) {
  const basis = { sample: "alternated by sample", process: "alternated by process", apart: "measured apart" };
  const title = by ? joined(low && `95% interval ${figure(low)} to ${figure(high)}`, basis[by]) : "the fastest";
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
  field("sequence_length", "Sequence", "number roomy", { optional: true }),
  field("dtype", "Dtype", "roomy", { value: shownDtype, optional: true }),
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
  rateField("gflops", "GFLOP/s"),
  rateField("gbytes_per_s", "GB/s"),
  field("status", "Status", "", {
    value: (row) => STATUS_ORDER.findIndex((name) => STATUSES.get(name)(row)),
    show: (row) => h("span", {}, statusBadges(row)),
  }),
  field("type", "Type", "minor"),
  field("threads", "Threads", "number minor"),
  field("num_batches", "Batches", "number minor"),
  field("platform", "Platform", "minor", {
    value: (row) => joined(...new Set([row.platform, row.machine])) || null,
  }),
  field("cpu", "CPU", "minor"),
  field("gpgpu", "GPGPU", "minor"),
  field("os", "OS", "minor"),
  field("user", "User", "minor"),
  field("date", "Date (UTC)", "minor", { show: (row) => h("span", {}, when(row.date)) }),
  field("id", "ID", "minor", { show: (row) => h("code", {}, row.id) }),
];

const table = { api: null, drawing: false };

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
  table.api.on("draw", () => table.drawing || rememberTable());
  table.api.on("click", "tbody tr", (event) => {
    const row = table.api.row(event.currentTarget).data();
    if (row && !event.target.closest("a") && getSelection().isCollapsed) {
      event.currentTarget.querySelector("a").focus({ preventScroll: true }); // Closing the record returns here.
      go({ record: row.id }, { step: true });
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
  byId("results").addEventListener("keydown", moveBetweenRows);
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

function moveBetweenRows(event) {
  const here = event.target.closest("tbody tr");
  const next = { ArrowDown: here?.nextElementSibling, ArrowUp: here?.previousElementSibling }[event.key];
  if (!next) return;
  event.preventDefault();
  next.querySelector("a").focus();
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
  byId("table-view").querySelector(".dt-layout-table + .dt-layout-row").hidden =
    rows.length <= Math.min(length, 25);
}
