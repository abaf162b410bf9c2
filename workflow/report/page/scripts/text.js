// Elements and numbers. Text from a record enters the page only through `h` and `label`, so it stays text.

/** Makes an element. Children are nodes or text, and those that are null or false are skipped. */
function h(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(properties)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(key, value);
  }
  return fill(element, children);
}

function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

/** Escapes text for plotly, which reads some tags in its labels. */
const label = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

const byId = (id) => document.getElementById(id);
const joined = (...parts) => parts.filter(Boolean).join(" · ");
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
const count = (n, one, many = `${one}s`) => `${whole(n)} ${n === 1 ? one : many}`;
const percent = (share) => `${whole(100 * share)}%`;
const collate = new Intl.Collator("en", { numeric: true }).compare;
const when = (date) => date && `${date.slice(0, 10)} ${date.slice(11, 16)}`;

/** Formats a number to three significant digits. */
const figure = (value) => (value >= 99.95 ? whole(value) : value.toPrecision(3));
const factor = (ratio) => `${figure(ratio)}×`;
const change = (ratio) => `${ratio > 1 ? "+" : "−"}${percent(Math.abs(ratio - 1))}`;

const TIME_UNITS = [
  ["s", 1],
  ["ms", 1e-3],
  ["µs", 1e-6],
  ["ns", 1e-9],
];
const timeUnit = (seconds) => TIME_UNITS.find(([, scale]) => seconds >= 0.9995 * scale) ?? TIME_UNITS.at(-1);

/** Formats a time as three parts: its value, its spread and their unit. */
function durationParts(seconds, std) {
  const [unit, scale] = timeUnit(seconds);
  const value = figure(seconds / scale);
  return [
    value,
    std == null ? "" : ` ± ${(std / scale).toFixed(value.split(".")[1]?.length ?? 0)}`,
    ` ${unit}`,
  ];
}
const duration = (seconds, std) => (seconds == null ? "" : durationParts(seconds, std).join(""));

function size(bytes) {
  const [unit, scale] = [
    ["GiB", 2 ** 30],
    ["MiB", 2 ** 20],
  ].find(([, s]) => bytes >= s) ?? ["KiB", 2 ** 10];
  return `${Number((bytes / scale).toPrecision(3))} ${unit}`;
}

const distinct = (items, key) => [...new Set(items.map(key))];
const varies = (items, key) => distinct(items, key).length > 1;
const groupBy = (items, key) => [...Map.groupBy(items, key).values()];
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const most = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const sum = (values) => values.reduce((a, b) => a + b, 0);
const geometricMean = (values) => Math.exp(sum(values.map(Math.log)) / values.length);

function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}
