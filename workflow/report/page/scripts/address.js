// The view lives in the URL's fragment, so that a link, a reload and the Back button all keep it.

let state = new URLSearchParams(location.hash.slice(1));

/** Returns the URL's fragment with these changes. A null or empty value removes its key. */
function address(changes) {
  const next = new URLSearchParams(state);
  for (const [key, value] of Object.entries(changes)) value ? next.set(key, value) : next.delete(key);
  return `#${next}`;
}

/** Writes changes that are already on the screen into the URL. With `step`, Back can undo them. */
function remember(changes, { step = false } = {}) {
  const fragment = address(changes);
  state = new URLSearchParams(fragment.slice(1));
  try {
    history[step ? "pushState" : "replaceState"](null, "", fragment);
  } catch {
    // A sandboxed preview has no address of its own. The page works all the same.
  }
}

function go(changes, options) {
  remember(changes, options);
  render();
}

function link(changes, ...children) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes, { step: true });
  };
  const refresh = (event) => event.currentTarget.setAttribute("href", address(changes));
  return h("a", { href: address(changes), onclick, onpointerenter: refresh, onfocus: refresh }, children);
}

addEventListener("hashchange", () => {
  state = new URLSearchParams(location.hash.slice(1));
  if (data.current) render();
});
