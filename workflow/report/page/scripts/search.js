// What a search means. It finds what a row displays, word by word, whatever the case and punctuation.

const SHORTEST_ID = 4; // A shorter word would match the start of some ID by chance.
const HASH = /\b(?=\w*\d)[a-z]?[0-9a-f]{7,}\b/g;
const STATUS_WORDS = ["checked", "unchecked", "failed", "skipped", "disqualified"];

/** The words that make a number into a row's batch size and so on, and the side on which the number stands. */
const QUANTITIES = [
  { name: "batch", word: /^batch(size)?$/, side: 1 },
  { name: "sequence", word: /^seq(uence)?(length)?$/, side: 1 },
  { name: "threads", word: /^threads?$/, side: -1 },
  { name: "batches", word: /^batches$/, side: -1 },
];

const lowered = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replaceAll("μ", "u");

/** Replaces punctuation by spaces, except for the point within a number. */
const spaced = (text) => text.replace(/(?:(?!(?<=\d)\.\d)[^\p{L}\d\n])+/gu, " ");

/** Splits a name into runs of letters and numbers, so that "ResNet-50" and "resnet50" have the same parts. */
const partsOf = (text) => text.match(/\p{L}+|\d+(?:\.\d+)*/gu) ?? [];
const nameText = (names) => names.map((name) => partsOf(lowered(name)).join(" ")).join("\n");

/** Returns a row's searchable text. Hashes and dates are kept apart, since their digits are no numbers. */
function textOf(row) {
  const timed = timedPasses(row);
  const shown = [
    ...["engine_version", "type", "dtype", "platform", "machine", "place", "cpu", "gpgpu", "os", "user"],
    ...["status", "reason", "source", "version"],
  ].map((key) => row[key]);
  const others = [
    ...shown,
    ...row.warnings,
    sourceName(row),
    statusOf(row),
    row.warnings.length && "warnings",
    row.lead && bestSetting(row),
    row.batch_size && `batch ${row.batch_size}`,
    row.sequence_length && `sequence ${row.sequence_length}`,
    row.threads && `threads ${row.threads}`,
    row.num_batches && `batches${row.num_batches}`, // Nearly every row has the same, so a bare number misses it.
    ...timed.map((pass) => timeText(row, pass, false)),
    ...[row.gflops, row.gbytes_per_s].map((rate) => rate && figure(rate)),
    row.relative?.value.toFixed(2),
  ];
  const rest = lowered(others.filter(Boolean).join("\n"));
  const codes = [row.id, row.alias, row.commit, row.date, when(row.date)?.slice(11)].filter(Boolean);
  return {
    names: nameText([row.workload, row.engine, ...row.tags.map((tag) => tag.label)]),
    rest: spaced(rest.replace(HASH, "\n")),
    codes: [...codes.map(lowered), ...(rest.match(HASH) ?? [])],
  };
}
const searchable = (row) => (row.text ??= textOf(row));

/** Returns a pattern for a word. It may end within a word of the text, but never within a number. */
function patternOf(word, { within = false } = {}) {
  const pieces = partsOf(word).map((part) => {
    if (!/^\d/.test(part)) return [...part].join(" ?");
    // A version may leave out its last parts, but 5 is not 5.3.
    return part.includes(".") ? `${part.replaceAll(".", "\\.")}(?!\\d)` : `${part}(?![\\d.])`;
  });
  return new RegExp((within ? "" : "(?<![^ \\n])") + pieces.join(" ?"), "u");
}

/** Returns a test of whether a row has this word. */
function finder(word) {
  const pattern = patternOf(word);
  const isNamed = (row) => pattern.test(searchable(row).names);
  if (STATUS_WORDS.includes(word)) {
    return (row) => statusOf(row) === word || STATUSES.get(word)?.(row) || isNamed(row);
  }
  const isCode = (row) =>
    word.length >= SHORTEST_ID && searchable(row).codes.some((code) => code.startsWith(word));
  const has = (row) => isNamed(row) || pattern.test(searchable(row).rest) || isCode(row);
  if (/^\d/.test(word) || data.rows.some(has)) return has;
  const inner = patternOf(word, { within: true }); // No word starts with "runtime", but onnxruntime has it.
  return (row) => inner.test(searchable(row).names);
}

/** Splits a search into its words, and joins each word such as "batch" to its number. */
function termsOf(query) {
  const terms = lowered(query)
    .replace(/\b(batch|sequence)[\s_-]+(size|length)\b/g, "$1")
    .split(/\s+/)
    .map((word) => ({ barred: word.startsWith("-"), word: word.replace(/^[^\p{L}\d]+|[^\p{L}\d]+$/gu, "") }))
    .filter(({ word }) => partsOf(word).length);
  const isNumber = (term) => term && !term.taken && /^\d+$/.test(term.word);
  const choices = [(i, side) => terms[i + side], (i, side) => terms[i - side], () => terms.find(isNumber)];
  for (const choose of choices) {
    terms.forEach((term, i) => {
      const quantity = QUANTITIES.find(({ word }) => word.test(term.word));
      const number = quantity && choose(i, quantity.side);
      if (!isNumber(number)) return;
      number.taken = true;
      term.word = quantity.name + number.word;
      term.barred ||= number.barred;
    });
  }
  return terms.filter((term) => !term.taken);
}

/** Returns the tests that a row must pass to match a search. */
function searchTests(query) {
  return termsOf(query).map(({ word, barred }) => {
    const has = finder(word);
    return (row) => Boolean(has(row)) !== barred;
  });
}

/** Returns the tags that a search asks for. */
function tagsSought(query) {
  const patterns = termsOf(query).flatMap(({ word, barred }) => (barred ? [] : [patternOf(word)]));
  const isWhole = (name, found) => found?.index === 0 && (found[0] === name || /\p{L}{2}/u.test(found[0]));
  return data.tags.filter((tag) => {
    const name = nameText([tag.label]);
    return patterns.some((pattern) => isWhole(name, name.match(pattern)));
  });
}
