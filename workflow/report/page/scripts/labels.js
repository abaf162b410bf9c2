// Text in charts. A label that is too long for its place goes on in further lines, and is never cut.

const ruler = document.createElement("canvas").getContext("2d");
const pageFont = once(() => getComputedStyle(document.body).fontFamily);

function widthOf(text, size = 12) {
  ruler.font = `${size}px ${pageFont()}`;
  return ruler.measureText(text).width;
}

/** Breaks text into lines that each pass `fits`: after a space or punctuation if it can, or else anywhere. */
function broken(text, fits) {
  if (fits(text)) return [text];
  const found = [""];
  for (const word of text.split(/(?<=[ ,/_-])/)) {
    for (const piece of fits(word.trim()) ? [word] : word) {
      if (found.at(-1) && !fits((found.at(-1) + piece).trim())) found.push("");
      found[found.length - 1] += piece;
    }
  }
  return found.filter((line) => line.trim());
}

/** Returns the escaped lines of a label that is at most this many pixels wide. */
const linesOf = (text, pixels, size) => broken(text, (line) => widthOf(line, size) <= pixels).map(label);
const wrapped = (text, pixels, size) => linesOf(text, pixels, size).join("<br>");

/** A chart may have thousands of hover texts, so these go by a count of characters, which is quicker. */
const hoverLines = (text) =>
  broken(text, (line) => line.length <= (innerWidth < 640 ? 30 : 60))
    .map(label)
    .join("<br>");

const minor = (text) => `<span style="font-size:10.5px;color:${colour("muted")}">${text}</span>`;

/** Returns the lines of a strip's label: a name, and smaller details beneath it. */
const stripLabel = ([name, details], pixels) => [
  ...linesOf(name, pixels),
  ...(details ? linesOf(details, pixels, 10.5).map(minor) : []),
];

/** Returns the height of a strip that has room for the tallest of these labels. */
const pitchFor = (labels) => Math.max(27, 3 + 15.6 * most(labels.map((each) => each.length)));

/** Wraps the names in a chart's legend, and returns the height that it needs beyond one line. */
function fitLegend(traces, width) {
  const KEY = 46; // the width of an entry's symbol and gaps
  const listed = traces.filter((trace) => trace.name && trace.showlegend !== false);
  const room = width - 90; // The legend begins where the plot does, past the vertical axis.
  const widths = listed.map((trace) => KEY + widthOf(trace.name, 11.5));
  const heights = listed.map((trace) => {
    const own = linesOf(trace.name, room - KEY, 11.5);
    trace.name = own.join("<br>");
    return 4 + 15 * own.length;
  });
  const columns = Math.max(1, Math.floor(room / most(widths)));
  return sum(widths) <= room ? 0 : Math.ceil(sum(heights) / columns);
}

/** Makes a file's name from a chart's description, without the characters that file systems refuse. */
function fileNameOf(description) {
  const words = description.toLowerCase().match(/[\p{L}\d]+(?:\.\d+)*/gu) ?? ["chart"];
  const bytes = (text) => new TextEncoder().encode(text).length;
  return broken(words.join("-"), (name) => bytes(name) <= 160)[0].replace(/-$/, "");
}
