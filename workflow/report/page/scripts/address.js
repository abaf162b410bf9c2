// The view lives in the URL's fragment, so that a link, a reload and the Back button all keep it.

const inAddress = () => new URLSearchParams(location.hash.slice(1));
let state = inAddress();

/** Returns the URL's fragment with these changes. A null or empty value removes its key. */
function address(changes) {
  const next = new URLSearchParams(state);
  for (const [key, value] of Object.entries(changes)) value ? next.set(key, value) : next.delete(key);
  return `#${next}`;
}

/**
 * Says whether the browser's history entry shows the same as the one before it, as it does once a record has
 * been opened and closed. The next step uses such an entry again, and Back passes over it.
 */
const isRepeat = () => history.state?.from === address({});
let wasRepeat = isRepeat();
let lastGesture = null;

/**
 * Writes changes that are already on the screen into the URL, as a step that Back undoes.
 * Changes in a row that have the same `gesture` make one step. With `amend`, they join the present step.
 */
function remember(changes, { gesture = null, amend = false } = {}) {
  const [from, fragment] = [address({}), address(changes)];
  if (fragment === from) return;
  const joins = amend || isRepeat() || (gesture && gesture === lastGesture);
  state = new URLSearchParams(fragment.slice(1));
  lastGesture = gesture;
  try {
    if (joins) history.replaceState(history.state, "", fragment);
    else history.pushState({ from }, "", fragment);
  } catch {
    // A sandboxed preview has no address of its own. The page works all the same.
  }
  wasRepeat = isRepeat();
}

function go(changes, options) {
  remember(changes, options);
  render();
}

function link(changes, ...children) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
  };
  const refresh = (event) => event.currentTarget.setAttribute("href", address(changes));
  return h("a", { href: address(changes), onclick, onpointerenter: refresh, onfocus: refresh }, children);
}

// Browsers send this for Back and Forward, and also when the fragment is edited.
addEventListener("popstate", () => {
  const left = address({});
  state = inAddress();
  const passesOver = wasRepeat && address({}) === left;
  [wasRepeat, lastGesture] = [isRepeat(), null];
  if (passesOver) history.back();
  else if (drawn !== null) render();
});
