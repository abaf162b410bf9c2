// The packed parts of the file: the rows, the raw records and the libraries. Each is unpacked on first use.

const parsed = new Promise((done) => document.addEventListener("DOMContentLoaded", done));

function once(make) {
  const made = new Map();
  return (key) => (made.has(key) ? made : made.set(key, make(key))).get(key);
}

async function unpack(name) {
  const text = atob(byId(`part-${name}`).textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip")));
}

const loadLibrary = once(async (name) => {
  document.head.append(h("script", {}, await (await unpack(name)).text()));
});

const rawChunk = once(async (index) => {
  await parsed;
  return (await unpack(`raw${index}`)).arrayBuffer();
});

/** Returns the bytes of a row's record file. Only a row with `raw` has them. */
async function rawFile(row) {
  const [chunk, start, end] = row.raw;
  return (await rawChunk(chunk)).slice(start, end);
}

const rawRecord = async (row) => JSON.parse(new TextDecoder().decode(await rawFile(row)));
