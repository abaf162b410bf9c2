// Tabs, the theme, and drawing whatever the URL asks for.

const CHART_VIEWS = new Map(
  [enginesView, settingsView, scalingView, layersView, rooflineView, historyView, compareView, proxyView].map(
    (view) => [view.name.toLowerCase(), view],
  ),
);
const dark = matchMedia("(prefers-color-scheme: dark)");
let views = [];
let drawn = null;

/** Returns all that the main view depends on. Opening a record does not change it. */
const screenKey = () => address({ record: null });
const isDark = () => (state.get("theme") ?? (dark.matches ? "dark" : "light")) === "dark";

function buildTabs() {
  views = ["table", ...[...CHART_VIEWS].filter(([, view]) => view.has(data.current)).map(([key]) => key)];
  const open = (key) => go({ view: key === "table" ? null : key });
  const tabs = views.map((key, index) => {
    function onkeydown(event) {
      const next = { ArrowRight: index + 1, ArrowLeft: index - 1, Home: 0, End: -1 }[event.key];
      if (next == null || event.altKey || event.metaKey) return;
      event.preventDefault();
      tabs.at(next % tabs.length).focus();
      open(views.at(next % tabs.length));
    }
    const properties = {
      type: "button",
      role: "tab",
      id: `tab-${key}`,
      "aria-controls": "panel",
      onclick: () => open(key),
      onkeydown,
    };
    return h("button", properties, CHART_VIEWS.get(key)?.name ?? "Table");
  });
  fill(byId("tabs"), tabs);
}

function showTabs(view) {
  for (const key of views) {
    byId(`tab-${key}`).setAttribute("aria-selected", key === view);
    byId(`tab-${key}`).tabIndex = key === view ? 0 : -1;
  }
  const [bar, tab] = [byId("tabs"), byId(`tab-${view}`)];
  bar.scrollLeft = tab.offsetLeft - bar.offsetLeft - (bar.clientWidth - tab.clientWidth) / 2;
  byId("panel").setAttribute("aria-labelledby", tab.id);
}

function showTheme() {
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
  document.documentElement.classList.toggle("dark", isDark()); // for DataTables
  byId("theme").textContent = isDark() ? "Light theme" : "Dark theme";
}

function showCharts(view, rows) {
  if (!view.has(rows)) return h("p.lead", {}, "Nothing that matches the filters has data for this view.");
  const marked = rows.some((row) => row.unchecked) && " Hollow or hatched marks and † are unchecked.";
  const lead = h("p.lead", {}, view.lead, view.hasCharts !== false && [marked, " A mark opens its record."]);
  return [h("div.intro", {}, lead, h("div.controls", {}, view.menus?.(rows))), view.show(rows)];
}

function render() {
  if (drawn !== screenKey()) {
    drawn = screenKey();
    const view = views.includes(state.get("view")) ? state.get("view") : "table";
    const among = candidates(view);
    const rows = filtered(among);
    const focused = document.activeElement;
    showTheme();
    showTabs(view);
    showFilters(view);
    showCount(view, rows, among);
    byId("table-view").hidden = view !== "table";
    fill(clearCharts(byId("chart-view")), view !== "table" && showCharts(CHART_VIEWS.get(view), rows));
    if (view === "table") showTable(rows);
    if (!focused.isConnected) (byId(focused.id) ?? byId(`tab-${view}`)).focus({ preventScroll: true });
  }
  showRecord();
}

async function start() {
  showTheme();
  await Promise.all([loadRows(), loadLibrary("tables")]);
  byId("app").hidden = byId("theme").hidden = false;
  byId("theme").addEventListener("click", () =>
    go({ theme: isDark() === dark.matches && (isDark() ? "light" : "dark") }),
  );
  dark.addEventListener("change", () => {
    drawn = null;
    render();
  });
  buildTabs();
  buildFilters();
  buildTable();
  buildRecordPanel();
  showHighlights(data.current);
  buildKeyboard();
  render();
}

start().catch((error) => {
  const why = `The page could not open: ${error.message}. It needs the whole file, and a browser from mid-2024 or later.`;
  document.querySelector("main").prepend(h("p.notice.bad", {}, why));
  reportError(error);
});
