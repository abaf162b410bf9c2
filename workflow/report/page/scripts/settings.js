// The settings of an engine with params: time against setting, with what analysis/tuning.py found.

const SETTINGS_ON_A_CARD = 24;
const STANDING_COLOURS = { best: "series-2", level: "series-5", behind: "edge" };

/** Groups the rows of each sweep. Settings without a time that may win join those that have one. */
function sweepsOf(rows) {
  const key = (row) => JSON.stringify([row.work, row.family, row.place, row.threads]);
  const settings = rows.filter((row) => row.setting && (row.tuning || !mayWin(row)));
  return groupBy(settings, key).filter((own) => own.some((row) => row.tuning));
}

function leadFinding({ lead }) {
  if (lead.beyond_noise) return "beyond noise";
  return lead.low ? "within noise" : "but one repetition cannot tell that from noise";
}

function leadNotes(best) {
  const { value, low, high, by, runner_up, level } = best.lead;
  const named = (id) => link({ record: id }, data.byId.get(id).setting);
  const interval = low && `95% interval ${figure(low)} to ${figure(high)}`;
  const basis = joined(interval, by === "apart" && "measured apart");
  const ratio = ` by ${factor(value)}${basis ? ` (${basis})` : ""}, `;
  const shown = level.slice(0, SETTINGS_ON_A_CARD).flatMap((id, i) => [i > 0 && "; ", named(id)]);
  const more = level.length > SETTINGS_ON_A_CARD && `; and ${whole(level.length - SETTINGS_ON_A_CARD)} more`;
  return [
    note(
      false,
      h("b", {}, named(best.id)),
      " leads ",
      named(runner_up),
      ratio,
      h("b", {}, leadFinding(best)),
    ),
    level.length > 0 && note(false, "Cannot be told from the best: ", shown, more),
  ];
}

function settingsCard(own) {
  const judged = own.filter((row) => row.tuning).sort((a, b) => a.tuning.ratio - b.tuning.ratio);
  const best = data.byId.get(judged[0].tuning.to); // A filter may hide its bar, but it is still the best.
  const kept = [...judged, ...own.filter((row) => !row.tuning)].slice(0, SETTINGS_ON_A_CARD);
  const hidden = own.length - kept.length;
  const rest = hidden > 0 && note(false, `The table has ${count(hidden, "more setting")}.`);
  return barsCard({
    rows: kept.sort((a, b) => collate(a.setting, b.setting)),
    pass: best.tuning.pass,
    name: (row) => [row.setting],
    topic: "Settings",
    title: `${workTitle(best)}: ${best.family}`,
    filters: { workload: best.workload, engine: best.family },
    ink: (row) => colour(STANDING_COLOURS[row.tuning?.standing] ?? "series-4"),
    remark: ({ tuning }) => tuning && (tuning.standing === "best" ? "best" : factor(tuning.ratio)),
    findings: [leadNotes(best), rest],
  });
}

const settingsView = {
  name: "Settings",
  has: (rows) => rows.some((row) => row.tuning),
  lead:
    "Time per batch for each setting of an engine's params. " +
    "The best is green, those that cannot be told from it are blue, and those behind it are grey. " +
    "Ratios come from the turns that the settings took, so they can differ from the ratios of the bars.",
  show: (rows) => cards(sweepsOf(rows), settingsCard),
};
