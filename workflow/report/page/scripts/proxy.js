// One machine against another on the work that both have done, with the estimates of analysis/prediction.py.

/** Returns the pairs of machines, each with only the points that pass the filters on either side. */
function pairsOf(rows) {
  const ids = new Set(rows.map((row) => row.id));
  const pairs = data.proxies.map((pair) => ({
    ...pair,
    learnt: pair.shared.length,
    shared: pair.shared.filter(([, proxy, , target]) => ids.has(proxy) || ids.has(target)),
    estimates: (pair.estimates ?? []).filter(([, proxy]) => ids.has(proxy)),
  }));
  return pairs.filter((pair) => pair.shared.length);
}

function chosenPair(rows) {
  const pairs = pairsOf(rows);
  const { proxy } = pairs.find((pair) => pair.proxy === state.get("proxy")) ?? pairs[0];
  const offered = pairs.filter((pair) => pair.proxy === proxy);
  return { pairs, offered, pair: offered.find((pair) => pair.target === state.get("target")) ?? offered[0] };
}

/** Names the statistic of a point's time: the median, or for an import that states none, what it has. */
const proxyStatistic = (row, pass) =>
  row.times[pass].median ? "median" : statistic(row, pass).replace(/^min$/, "minimum");
const statedText = (row, pass, seconds) => `${proxyStatistic(row, pass)} ${duration(seconds)}${dagger(row)}`;

function proxyCards(pair) {
  const points = pair.shared.map(([pass, a, x, b, y]) => ({
    pass,
    x,
    y,
    proxy: data.byId.get(a),
    target: data.byId.get(b),
  }));
  const guesses = pair.estimates.map(([pass, a, x, y, low, high]) => ({
    pass,
    x,
    y,
    low,
    high,
    proxy: data.byId.get(a),
  }));
  const ratios = points.map(({ x, y }) => y / x);
  const ratio = median(ratios);
  const xs = [...points, ...guesses].map(({ x }) => x);
  const statisticOf = (some, side) =>
    distinct(some, (point) => proxyStatistic(point[side], point.pass))
      .sort()
      .join(" or ");
  const [ofProxy, ofTarget] = [statisticOf([...points, ...guesses], "proxy"), statisticOf(points, "target")];
  const isMixed = points.some(
    ({ proxy, target, pass }) => proxyStatistic(proxy, pass) !== proxyStatistic(target, pass),
  );
  const mixed =
    "The two sides state different statistics, so part of their ratio is not due to the machines.";
  const sides = `${pair.proxy} for ${pair.target}`;
  const xaxis = (ticks) => ({
    title: `${ofProxy} time on ${pair.proxy}`,
    ...timeAxis(xs, { log: true, ticks }),
  });
  const ends = xaxis().range.map((power) => 10 ** power);

  /** Returns traces of the target's times, each divided by `divisor(point)`. */
  function traces(divisor) {
    const doubt = ({ proxy, target }) => Boolean(proxy.unchecked || target.unchecked);
    const measured = groupBy(points, (point) => `${point.pass} ${doubt(point)}`).map((own) => {
      const targets = own.map(({ target }) => target);
      const text = (_, i) => {
        const { pass, x, y, proxy, target } = own[i];
        return [
          `${PASS_NAMES[pass]}: ${statedText(target, pass, y)}`,
          `${factor(y / x)} the proxy's ${statedText(proxy, pass, x)}`,
        ];
      };
      const { marker } = look([2, 0, 1][PASSES.indexOf(own[0].pass)], doubt(own[0]));
      const name = PASS_NAMES[own[0].pass] + (doubt(own[0]) ? "†" : "");
      return {
        x: own.map(({ x }) => x),
        y: own.map((point) => point.y / divisor(point)),
        mode: "markers",
        name,
        marker,
        ...pointing(targets, text),
      };
    });
    const [y, lows, highs] = ["y", "low", "high"].map((key) =>
      guesses.map((guess) => guess[key] / divisor(guess)),
    );
    const text = (_, i) => [
      `${statedText(guesses[i].proxy, guesses[i].pass, guesses[i].x)} there, so about ${duration(guesses[i].y)} on the target`,
      `90% interval: ${duration(guesses[i].low)} to ${duration(guesses[i].high)}`,
    ];
    const color = colour("series-3");
    const estimated = {
      x: guesses.map(({ x }) => x),
      y,
      mode: "markers",
      name: "estimate, with its 90% interval",
      marker: { color, symbol: "x-thin-open", size: 7, line: { width: 1.5 } },
      error_y: { ...whiskers(y, lows, highs, color), width: 0 },
      ...pointing(
        guesses.map(({ proxy }) => proxy),
        text,
      ),
    };
    const oneRatio = {
      x: ends,
      y: ends.map((x) => (ratio * x) / divisor({ x })),
      mode: "lines",
      name: `median ratio, ${factor(ratio)}`,
      line: { color: colour("muted"), width: 1.2, dash: "dash" },
      hoverinfo: "skip",
      legendrank: 2000,
    };
    return {
      all: [oneRatio, ...(guesses.length ? [estimated] : []), ...measured],
      ys: [...measured.flatMap((trace) => trace.y), ...lows, ...highs],
    };
  }

  const drawing = (divisor, yaxis) => (width) => {
    const { all, ys } = traces(divisor);
    return { traces: all, layout: { xaxis: xaxis(width < 450 ? 3 : 5), yaxis: yaxis(ys) }, zoom: true };
  };
  const unfitted = pair.few
    ? "Too few are shared to learn estimates from."
    : "This pair's estimates were left out; benchbook predict gives them.";
  const verdict =
    pair.error == null
      ? unfitted
      : `Learning from ${whole(pair.learnt)}, benchbook predict has a cross-validated median error of ${percent(pair.error)}; one ratio for all has ${percent(pair.ratio_error)}.`;
  return [
    {
      topic: `Proxy times of ${sides}`,
      title: "Target against proxy",
      subtitle: joined(
        ofProxy === ofTarget ? `${ofProxy} times` : `${ofTarget} against ${ofProxy} times`,
        count(points.length, "shared measurement"),
        guesses.length && count(guesses.length, "estimate"),
        pair.more && `benchbook predict adds ${whole(pair.more)}, such as any outside the range it has seen`,
      ),
      draw: drawing(
        () => 1,
        (ys) => ({ title: `${ofTarget} time on ${pair.target}`, ...timeAxis(ys, { log: true }) }),
      ),
      notes: note(false, verdict),
    },
    {
      topic: `Proxy ratio of ${sides}`,
      title: "Their ratio",
      subtitle: `from ${factor(least(ratios))} to ${factor(most(ratios))}`,
      draw: drawing(
        ({ x }) => x,
        (ys) => ({
          title: `target's ${ofTarget} time over proxy's ${ofProxy}`,
          ...logAxis(ys, (value) => `${value}×`),
        }),
      ),
      notes: isMixed && note(false, mixed),
    },
  ];
}

const proxyView = {
  name: "Proxy",
  has: (rows) => pairsOf(rows).length,
  lead: "How well one machine stands in for another. Times are medians over repetitions, unless an import states none. Points on the dashed line differ by one constant factor; the further they scatter, the worse the proxy.",
  menus(rows) {
    const { pairs, offered, pair } = chosenPair(rows);
    const options = (some, side) => distinct(some, (each) => each[side]).map((name) => [name, name]);
    return [
      menu("Proxy", "proxy", options(pairs, "proxy"), pair.proxy),
      menu("Target", "target", options(offered, "target"), pair.target),
    ];
  },
  show: (rows) =>
    cards(proxyCards(chosenPair(rows).pair), (each) => card({ ...each, height: 440 }), { large: true }),
};
