// Two tags, cell by cell. The verdicts are those of analysis/suites.py, which tags.py put into the page.

const WORST_FIRST = ["failed", "slower", "inconclusive", "other-machine", "faster", "same"];
const VERDICTS_AT_FIRST = 100;
const WIDEST_RATIO = 8; // The plot ends here, so that one wild ratio does not flatten all the others.

const tagCalled = (name) => data.tags.find((tag) => tag.label === name);
const comparisonOf = (before, after) =>
  data.comparisons.find((each) => each.old === before.label && each.new === after.label);

/** Returns the old and the new tag. What the URL does not name is taken from the newest pair that fits. */
function chosenTags() {
  const [before, after] = ["old", "new"].map((key) => tagCalled(state.get(key)));
  const fitting = data.comparisons.filter(
    (each) => (!before || each.old === before.label) && (!after || each.new === after.label),
  );
  const best = fitting.find((each) => each.verdicts.length) ?? fitting[0];
  const newestBut = (other) => data.tags.findLast((tag) => tag !== other);
  const second = after ?? tagCalled(best?.new) ?? newestBut(before);
  return [before ?? tagCalled(best?.old) ?? newestBut(second), second];
}

const verdictBadge = (verdict) => h(`span.badge.verdict.${verdict}`, {}, verdict);
const ratioText = (ratio) => (ratio >= 0.1 && ratio < 10 ? ratio.toFixed(3) : figure(ratio));
const intervalText = (ends) => ends && ends.map(ratioText).join(" to ");

/** Says who made a tag and when, and gives its note. */
const aboutTag = (tag) => [
  h("small", {}, joined(count(tag.rows.length, "record"), tag.user, when(tag.date))),
  tag.note && h("p.tag-note", {}, tag.note),
];

function tagCard(tag, side) {
  const name = link({ ...NO_FILTERS, view: null, tag: tag.label }, tag.label);
  const absent =
    tag.absent && `${count(tag.absent, "more record is", "more records are")} retracted or not here.`;
  return h(
    "div.card",
    {},
    h("small", {}, side),
    h("h3", {}, name),
    aboutTag(tag),
    absent ? note(false, absent) : null,
  );
}

function overallCard({ verdict, mean, verdicts }) {
  const tally = WORST_FIRST.map((name) => [name, verdicts.filter((each) => each.verdict === name).length])
    .filter(([, number]) => number)
    .map(([name, number]) => `${whole(number)} ${name}`);
  const average = mean && [
    `Geometric mean of ${count(mean.cells, "cell")}: `,
    h("b", {}, `${ratioText(mean.ratio)}×`),
    mean.interval && [" ", h("span.interval", {}, `(${intervalText(mean.interval)})`)],
  ];
  return h(
    "div.card",
    { id: "overall" },
    h("small", {}, "Verdict on all cells"),
    h(`h3.verdict.${verdict}`, {}, verdict),
    h("p", {}, tally.join(", ") || "The two tags have no cell in common."),
    h("p", {}, average),
  );
}

/** Returns a function that draws a ratio and its interval, on a log scale that holds all of these verdicts. */
function ratioPlotter(verdicts) {
  const reach = (ratio) => Math.abs(Math.log(ratio));
  const centres = most(verdicts.map((each) => reach(each.ratio ?? 1)));
  const ends = most(verdicts.flatMap((each) => (each.interval ?? [1]).map(reach)));
  const wanted = Math.exp(Math.max(centres, Math.min(ends, 2 * centres + 0.2)));
  const limit = [1.25, 1.5, 2, 2.5, 4].find((each) => each >= wanted) ?? WIDEST_RATIO;
  const at = (ratio) => Math.min(100, Math.max(0, 50 + (50 * Math.log(ratio)) / Math.log(limit)));
  const bar = (style, [low, high]) =>
    h(`i.${style}`, { style: `left: ${at(low)}%; right: ${100 - at(high)}%` });
  const level = [1 / (1 + data.rule.threshold), 1 + data.rule.threshold];
  const draw = ({ verdict, ratio, interval }, unchecked) =>
    h(
      `div.ratio-plot.verdict.${verdict}`,
      { "aria-hidden": true },
      bar("level", level),
      bar("one", [1, 1]),
      interval && bar("interval", interval),
      ratio && bar(unchecked ? "dot.hollow" : "dot", [ratio, ratio]),
    );
  const scale = [1 / limit, 1, limit].map((ratio) => h("span", {}, `${Number(ratio.toPrecision(3))}×`));
  return { draw, scale: h("div.ratio-scale", {}, scale) };
}

function verdictRow(each, draw, namesMachines) {
  const [before, after] = [each.old, each.new].map((id) => data.byId.get(id));
  function time(row, { id, seconds, statistic: name }) {
    const text = `${name === "mean" ? "" : `${name} `}${duration(seconds)}${dagger(row)}`;
    return link({ record: data.byId.has(id) ? id : row.id }, seconds ? text : row.status);
  }
  const basis = each.turns
    ? `paired run, by ${each.turns}`
    : each.old === each.new
      ? "one record"
      : "stored times";
  const machines = namesMachines && [...new Set([before.place, after.place])].join(" → ");
  return h(
    "tr",
    {},
    h(
      "td.what",
      {},
      link({ record: after.id }, workTitle(after)),
      h("small", {}, joined(after.engine, PASS_NAMES[each.pass], threadsText(after), machines)),
    ),
    h("td.number.old", {}, time(before, each.times[0])),
    h("td.number.new", {}, time(after, each.times[1])),
    h(
      "td.number.ratio",
      {},
      each.ratio && `${ratioText(each.ratio)}×`,
      h("small", {}, intervalText(each.interval)),
    ),
    h("td.plot", {}, draw(each, before.unchecked || after.unchecked)),
    h(
      "td.why",
      {},
      verdictBadge(each.verdict),
      " ",
      h("span.muted", {}, basis),
      h("small", {}, withCode(each.reason ?? "")),
    ),
  );
}

/** Fills a list with its first items, and returns a button that adds more. */
function inPortions(list, items, make) {
  const more = h("button.more", { type: "button", onclick: () => add(5 * VERDICTS_AT_FIRST) });
  function add(number) {
    list.append(...items.slice(list.children.length, list.children.length + number).map(make));
    more.hidden = list.children.length === items.length;
    more.textContent = `Show more (${whole(items.length - list.children.length)} left)`;
  }
  add(VERDICTS_AT_FIRST);
  return more;
}

function verdictTable(verdicts) {
  const rank = (each) => WORST_FIRST.indexOf(each.verdict);
  const moved = (each) => Math.abs(Math.log(each.ratio ?? 1));
  const sorted = verdicts.toSorted((a, b) => rank(a) - rank(b) || moved(b) - moved(a));
  const { draw, scale } = ratioPlotter(verdicts);
  const body = h("tbody");
  const places = new Set(
    verdicts.flatMap((each) => [each.old, each.new].map((id) => data.byId.get(id).place)),
  );
  const more = inPortions(body, sorted, (each) => verdictRow(each, draw, places.size > 1));
  const numbers = ["Old", "New", "New over old"].map((name) => h("th.number", {}, name));
  const heads = h(
    "tr",
    {},
    h("th", {}, "Cell and pass"),
    numbers,
    h("th.plot", {}, scale),
    h("th", {}, "Verdict"),
  );
  const key =
    (places.size === 1 ? `All ran on ${[...places][0]}. ` : "") +
    `Times are means, from the paired run where there was one. The intervals hold together with ${percent(1 - data.rule.alpha)} confidence. ` +
    `A change within the grey band, ${percent(data.rule.threshold)}, is too small to count.`;
  return [
    h("div.card.verdicts", {}, h("table.plain", { id: "verdicts" }, h("thead", {}, heads), body)),
    more,
    h("p.key", {}, key, verdicts.some(isUnchecked) && " † Not checked against a reference by benchbook."),
  ];
}
const isUnchecked = (each) => [each.old, each.new].some((id) => data.byId.get(id).unchecked);

function onlyIn(tag, rows) {
  if (!rows.length) return null;
  const list = h("ul");
  const more = inPortions(list, rows, (row) => {
    const about = joined(row.engine, whereText(row), row.status !== "ok" && row.status);
    return h("li", {}, link({ record: row.id }, workTitle(row)), " ", h("small", {}, about));
  });
  return h("section.only", {}, h("h2", {}, `Only in ${tag.label}`), list, more);
}

function showComparison(rows) {
  const [before, after] = chosenTags();
  const found = comparisonOf(before, after);
  const unknown = ["old", "new"].map((key) => state.get(key)).filter((name) => name && !tagCalled(name));
  const notices = unknown.map((name) =>
    h("p.notice", {}, `This page has no tag ${name}, so another is shown.`),
  );
  const cardsAbove = h(
    "div.cards.sides",
    {},
    found && overallCard(found),
    tagCard(before, "Old"),
    tagCard(after, "New"),
  );
  if (before === after) return [notices, cardsAbove, h("p.notice", {}, "Choose two different tags.")];
  const pairing = h(
    "div.pairing",
    {},
    h(
      "span.muted",
      {},
      found
        ? "To run the two sides' code in turns:"
        : "This page has no verdicts for this pair. This gives them:",
    ),
    commandLine(`benchbook compare ${before.quoted} ${after.quoted}`),
  );
  if (!found) return [notices, cardsAbove, pairing];
  const ids = new Set(rows.map((row) => row.id));
  const verdicts = found.verdicts.filter(
    (each) =>
      [each.old, each.new].every((id) => data.byId.has(id)) && (ids.has(each.old) || ids.has(each.new)),
  );
  const matching = (own) => own.filter((id) => ids.has(id)).map((id) => data.byId.get(id));
  return [
    notices,
    cardsAbove,
    pairing,
    verdicts.length > 0 && verdictTable(verdicts),
    !verdicts.length &&
      found.verdicts.length > 0 &&
      h("p.notice", {}, "No cell that both have matches the filters."),
    onlyIn(before, matching(found.only_old)),
    onlyIn(after, matching(found.only_new)),
  ];
}

const compareView = {
  name: "Compare",
  has: () => data.tags.length > 1,
  lead: "A verdict on each cell that two tags share, with the worst first. A ratio above 1 means that the new side takes longer.",
  hasCharts: false,
  rows: () => [...new Set(chosenTags().flatMap((tag) => tag.rows))],
  menus() {
    const [before, after] = chosenTags().map((tag) => tag.label);
    const options = data.tags.toReversed().map((tag) => [tag.label, tag.label]);
    const both = { old: before, new: after }; // A link names both, so that it means the same on a later page.
    const swap = () => go({ old: after, new: before });
    return [
      menu("Old", "old", options, before, both),
      menu("New", "new", options, after, both),
      h("button", { type: "button", id: "swap-tags", onclick: swap }, "Swap"),
    ];
  },
  show: showComparison,
};
