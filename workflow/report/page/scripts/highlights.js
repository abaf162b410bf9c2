// The findings above the tabs. They cover the whole store, so that a filter does not shift the page.

const LEVEL = 1.05; // As in a verdict, a smaller ratio does not count as a difference.
const MOST_RANKINGS = 6;
const rough = (ratio) => `${ratio < 9.95 ? ratio.toPrecision(2) : whole(ratio)}×`;

/**
 * Compares the fastest engine with the next, on the work that all the widely measured engines have done.
 * The next is never another setting of the same engine, since only the view Settings allows for noise.
 */
function ranking(groups) {
  const counts = groupBy(groups.flat(), (row) => row.engine);
  const widest = most(counts.map((own) => own.length));
  const engines = counts.filter((own) => 2 * own.length > widest).map((own) => own[0].engine);
  const shared = groups.flatMap((rivals) => {
    const pass = commonPass(rivals);
    const rows = engines.map((engine) => rivals.find((row) => row.engine === engine));
    return rows.every((row) => row?.times[pass]) ? [rows.map(scorer(rows, pass))] : [];
  });
  if (engines.length < 2 || !shared.length) return null;
  const means = engines.map((_, i) => geometricMean(shared.map((times) => times[i])));
  const [best, ...rest] = engines.map((_, i) => i).sort((a, b) => means[a] - means[b]);
  const families = new Map(counts.map(([row]) => [row.engine, row.family ?? row.engine]));
  const next = rest.find((i) => families.get(engines[i]) !== families.get(engines[best]));
  if (next == null) return null;
  const ratios = shared.map((times) => times[next] / times[best]);
  const [first, ratio] = [groups[0][0], means[next] / means[best]];
  return {
    topic: joined(kindTitle(first.op), shownDtype(first), first.place),
    value: ratio < LEVEL ? "Level" : `${engines[best]} ${rough(ratio)}`,
    text: ratio < LEVEL ? `${engines[best]} and ${engines[next]}` : `as fast as ${engines[next]}`,
    detail:
      ratios.length > 1
        ? `geomean of ${whole(ratios.length)}, ${rough(least(ratios))} to ${rough(most(ratios))}`
        : "on one workload",
    goal: { ...NO_FILTERS, view: "engines", kind: first.op, dtype: shownDtype(first) },
  };
}

function evidence(rows) {
  const [checked, unchecked, failed] = ["checked", "unchecked", "failed"].map((name) =>
    rows.filter(STATUSES.get(name)),
  );
  const error = most(checked.map((row) => row.rel_error ?? 0));
  const dtype = checked.length && shownDtype(checked.find((row) => (row.rel_error ?? 0) === error));
  return {
    topic: "Against the reference",
    value: `${whole(checked.length)} checked`,
    text: joined(
      failed.length ? `${whole(failed.length)} failed` : "none failed",
      unchecked.length && `${whole(unchecked.length)} unchecked`,
    ),
    detail: checked.length && `largest output error ${error.toExponential(0)}${dtype ? `, in ${dtype}` : ""}`,
    goal: { ...NO_FILTERS, view: null, status: failed.length ? "failed" : null },
  };
}

function topRate(rows) {
  const best = rows.filter((row) => mayWin(row) && row.gflops).sort((a, b) => b.gflops - a.gflops)[0];
  return (
    best && {
      topic: "Highest effective rate",
      value: `${figure(best.gflops)} GFLOP/s`,
      text: workTitle(best),
      detail: joined(best.engine, best.place),
      goal: { record: best.id },
    }
  );
}

function showHighlights(rows) {
  const rivalled = contests(rows).filter((rivals) => rivals.length > 1);
  const rankings = groupBy(rivalled, ([row]) => `${row.op} ${dtypeOf(row)} ${row.place}`)
    .map(ranking)
    .filter(Boolean);
  const found = [
    stepsHighlight(rows),
    ...rankings.slice(0, MOST_RANKINGS),
    rankings.length < 3 && topRate(rows),
    evidence(rows),
  ].filter(Boolean);
  const item = ({ topic, value, text, detail, goal, bad }) =>
    h(
      bad ? "li.bad" : "li",
      {},
      link(goal, h("small", {}, topic), h("strong", {}, value), text, h("small", {}, detail || null)),
    );
  fill(byId("highlights"), found.map(item));
}
