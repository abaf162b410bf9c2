// Short ways through the page for the keyboard.

/** Moves the focus to the table's first row, or in another view to the first thing that takes it. */
function focusResults() {
  const first = byId("table-view").hidden
    ? byId("chart-view").querySelector("figure a, tbody a, select")
    : byId("results").querySelector("tbody a");
  first?.focus();
}

/** Makes a row of controls one stop for the Tab key. The left and right arrows move within it. */
function oneTabStop(container, selector) {
  const items = () => [...container.querySelectorAll(selector)];
  const shown = () => items().filter((item) => item.getClientRects().length);
  function makeStop(stop = shown()[0]) {
    for (const item of items()) item.tabIndex = item === stop ? 0 : -1;
  }
  container.addEventListener("focusin", (event) => event.target.matches(selector) && makeStop(event.target));
  container.addEventListener("keydown", (event) => {
    const index = shown().indexOf(event.target);
    const next = { ArrowRight: index + 1, ArrowLeft: index - 1, Home: 0, End: -1 }[event.key];
    if (next == null || index < 0 || event.altKey || event.metaKey) return;
    event.preventDefault();
    shown()
      .at(next % shown().length)
      .focus();
  });
  makeStop();
  return () => makeStop(shown().find((item) => item === document.activeElement));
}

function moveBetweenRows(event) {
  const here = event.target.closest("tbody tr");
  const below = here ? here.nextElementSibling : byId("results").querySelector("tbody tr");
  const next = { ArrowDown: below, ArrowUp: here?.previousElementSibling }[event.key]?.querySelector("a");
  if (!next) return;
  event.preventDefault();
  next.focus();
}

function buildKeyboard() {
  const search = byId("filters").elements.q;
  byId("skip").hidden = false;
  byId("skip").addEventListener("click", focusResults);
  byId("results").addEventListener("keydown", moveBetweenRows);
  oneTabStop(byId("highlights"), "a");
  search.addEventListener("keydown", (event) => {
    if (event.key !== "ArrowDown" || event.isComposing) return;
    event.preventDefault();
    search.blur(); // This applies what was typed last.
    focusResults();
    if (document.activeElement === document.body) search.focus();
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, select") || byId("record").open) return;
    event.preventDefault();
    search.focus();
  });
}
