// Engines side by side: a card for each piece of work, with a bar for each engine.

const BARS_ON_A_CARD = 20;

/** Where settings are long and have the same params, labels give only their values. Returns those params. */
function sharedParams(rows) {
  const settings = rows.map((row) => row.setting).filter(Boolean);
  const params = distinct(settings, (each) => each.replace(/=[^,]*/g, "").replaceAll(",", ", "));
  return params.length === 1 && settings.some((each) => each.length > 18) && params[0];
}

const valuesOf = (setting) => setting.replace(/(^|,)[^,=]*=/g, "$1").replaceAll(",", ", ");

/**
 * Draws bars from zero, or dots on a log axis if the range is wide. `name` gives a row's two-line label.
 * `ink` and `remark`, if given, choose a row's colour and the words after its time. `findings` are notes.
 */
function barsCard({ rows, pass, name, ranked, ink, remark, findings = [], ...rest }) {
  const given = rows.filter((row) => row.times[pass]);
  const eligible = given.filter((row) => !row.disqualified);
  const score = scorer(eligible, pass);
  eligible.sort((a, b) => score(a) - score(b));
  const timed = ranked ? [...eligible, ...given.filter((row) => row.disqualified)] : given;
  const ends = timed
    .flatMap((row) => [typical(row, pass), row.times[pass].min, row.times[pass].max])
    .filter(Boolean);
  const base = eligible.find(mayWin) ?? eligible[0];
  const log = isWide(timed.map((row) => typical(row, pass)));
  const params = sharedParams(timed.filter((row) => row.setting && name(row).join().includes(row.setting)));
  const brief = (row) => (text) =>
    text && params && row.setting ? text.replace(row.setting, () => valuesOf(row.setting)) : text;

  function draw(width) {
    const labels = timed.map((row) => stripLabel(name(row).map(brief(row)), 0.38 * width));
    const pitch = pitchFor(labels);
    const traces = timed.map((row, y) => {
      const [x, { min, max }] = [typical(row, pass), row.times[pass]];
      const style = look(seriesIndex(row), row.unchecked);
      if (ink && !row.unchecked) style.bar.color = style.marker.color = ink(row);
      const spread = min < max;
      return {
        ...(log
          ? { mode: "markers", marker: { ...style.marker, size: 10 } }
          : { type: "bar", orientation: "h", width: 15 / pitch, marker: style.bar }),
        x: [x],
        y: [y],
        error_x: {
          ...whiskers([x], [min], [max], log ? style.marker.color : colour("text")),
          visible: spread,
        },
        ...pointing([row], () => [
          timeText(row, pass),
          spread && `from ${duration(min)} to ${duration(max)}`,
        ]),
      };
    });
    const value = (row) => {
      const alike = eligible.filter((each) => ranked && statistic(each, pass) === statistic(base, pass));
      const ratio = alike.length > 1 && alike.includes(row) && score(row) / score(base);
      const time = row.unchecked ? `<i>${timeText(row, pass, false)}</i>` : timeText(row, pass, false);
      if (row.disqualified) return `${time}  ${minor("disqualified")}`;
      if (remark?.(row)) return `${time}  ${minor(remark(row))}`;
      return time + (ratio ? `  ${minor(row === base ? "1×" : factor(ratio))}` : "");
    };
    const font = { color: colour("text"), size: 12 };
    const values = timed.map(value);
    const right = 12 + most(values.map((text) => widthOf(text.replace(/<[^>]*>/g, ""))));
    const layout = {
      showlegend: false,
      barmode: "overlay",
      margin: { r: Math.max(right, 104), t: 6, l: Math.min(96, 0.3 * width) },
      xaxis: timeAxis(ends, { log, ticks: width < 400 ? 2 : width < 600 ? 3 : 6 }),
      yaxis: { ...stripAxis(labels.map((each) => each.join("<br>"))), showgrid: log },
      annotations: values.map((text, y) => ({
        text,
        y,
        x: 1,
        xref: "paper",
        xanchor: "left",
        xshift: 6,
        showarrow: false,
        font,
      })),
    };
    return { traces, layout, height: 34 + pitch * timed.length };
  }

  const why = (row) =>
    row.status === "ok"
      ? `has no ${PASS_NAMES[pass]} time`
      : [row.status, row.reason?.slice(0, 120)].filter(Boolean).join(": ");
  const timeless = rows.filter((row) => !row.times[pass]);
  const notes = groupBy(timeless, (row) => (row.status === "ok" ? row.id : why(row))).map((own) => {
    const names = own.map((row, i) => [i > 0 && "; ", link({ record: row.id }, joined(...name(row)))]);
    return note(own[0].status === "failed", names, ` ${why(own[0])}`);
  });
  const shared = (text) => distinct(rows, text).length === 1 && text(rows[0]);
  const subtitle = joined(
    timed.length && PASS_NAMES[pass],
    shared((row) => row.place),
    shared(threadsText),
    params && `labels give ${params}`,
    log && "log scale",
  );
  return card({
    topic: "Engines",
    ...rest,
    subtitle,
    height: 34 + (timed.some((row) => name(row)[1]) ? 34 : 27) * timed.length,
    draw: timed.length ? draw : null,
    notes: [findings, notes],
    rows: rest.filters,
  });
}

/** Shows a whole suite at a glance: a strip for each engine, with a mark for each workload. */
function overviewCard(groups) {
  const ratios = new Map(groups.flatMap((rivals) => overLowest(rivals, passFor(rivals))));
  const strips = lines([...ratios.keys()], (row) => row.series, { threads: false });

  function draw(width) {
    const traces = strips.map(({ rows, marker }, y) => ({
      x: rows.map((row) => ratios.get(row)),
      y: rows.map((_, i) => y + 0.6 * (((0.618 * i) % 1) - 0.5)), // The scatter keeps equal ratios visible.
      mode: "markers",
      marker: { ...marker, opacity: 0.85 },
      ...pointing(rows, (row) => `${factor(ratios.get(row))} the lowest time`),
    }));
    const wins = (rows) =>
      `lowest in ${rows.filter((row) => ratios.get(row) === 1).length} of ${rows.length}`;
    const labels = strips.map(({ name, rows }) => stripLabel([name, wins(rows)], 0.38 * width));
    const yaxis = stripAxis(labels.map((each) => each.join("<br>")));
    const values = [...ratios.values(), 1.2];
    const xaxis = isWide(values, 5) ? logAxis(values, (value) => `${value}×`) : { ticksuffix: "×" };
    const height = 36 + (8 + pitchFor(labels)) * strips.length;
    return { traces, layout: { showlegend: false, xaxis, yaxis }, height };
  }

  const first = groups[0][0];
  const subtitle = joined("time over the lowest for the same work", shownDtype(first), first.place);
  return card({
    topic: kindTitle(first.op),
    title: `All ${whole(groups.length)} at a glance`,
    subtitle,
    wide: true,
    height: 36 + 42 * strips.length,
    draw: strips.length ? draw : null,
  });
}

/** Work that several engines or machines have done gets a card. The rest is gathered by engine. */
function engineCards(rows) {
  const works = groupBy(rows, (row) => row.work);
  const rivalled = works
    .filter((own) => own.length > 1)
    .map((own) => {
      const first = ownFirst(own);
      return {
        rows: own,
        title: workTitle(first),
        name: namer(own),
        ranked: true,
        filters: { workload: first.workload },
      };
    });
  const alone = groupBy(
    works.filter((own) => own.length === 1).flat(),
    (row) => `${row.series} ${row.threads} ${commonPass([row])}`,
  );
  const gathered = alone.flatMap((own) =>
    Array.from({ length: Math.ceil(own.length / BARS_ON_A_CARD) }, (_, i) => ({
      rows: own.slice(i * BARS_ON_A_CARD, (i + 1) * BARS_ON_A_CARD),
      title: own[0].engine + dagger(own[0]),
      name: (row) =>
        shownDtype(row) || row.sequence_length || row.version
          ? [row.workload, joined(...workDetails(row))]
          : [workTitle(row)],
      filters: { engine: own[0].engine, machine: own[0].place },
    })),
  );
  return [rivalled, gathered];
}

const enginesView = {
  name: "Engines",
  has: (rows) => rows.some((row) => row.status === "ok"),
  lead: "Time per batch, so shorter is better. A bar is the mean, and its whisker runs from the fastest repetition to the slowest.",
  menus: passMenu,
  show(rows) {
    const make = (each) => barsCard({ ...each, pass: passFor(each.rows) });
    return groupBy(rows, (row) => row.op).map((own) => {
      const [rivalled, gathered] = engineCards(own);
      const title = kindTitle(own[0].op);
      const alone = [title, rivalled.length > 0 && h("small", {}, "that only one engine ran")];
      const overviews = groupBy(
        contests(own).filter((rivals) => rivals.length > 1),
        ([row]) => `${dtypeOf(row)} ${row.place}`,
      );
      const above = cards(
        overviews.filter((groups) => groups.length > CARDS_AT_FIRST / 2),
        overviewCard,
      );
      return [cards(rivalled, make, { title, above }), cards(gathered, make, { title: alone, large: true })];
    });
  },
};
