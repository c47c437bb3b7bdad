// Loaded by Node before anything of the project, in an inspected run. It records what the target does, in
// the same report as the Python hooks, and judges nothing.
"use strict";
const fs = require("fs");
const path = require("path");
const Module = require("module");
const { fileURLToPath, pathToFileURL } = require("url");
const { createHash } = require("crypto");

const { appendFileSync, readFileSync } = fs;
const { stringify } = JSON;
const clock = process.hrtime.bigint;
const settings = JSON.parse(readFileSync(path.join(__dirname, "settings.json"), "utf8"));
const root = fs.realpathSync(process.env.AUTORESEARCH_ROOT);
const target = new Set(settings.target);
const CLOSE_CALLS = 24, MOST_LEAVES = 10000, MOST_LINES = 3000;

const said = new Set();
let busy = false;
function say(kind, details) {
  const line = stringify({ kind, ...details });
  if (said.has(line) || said.size >= MOST_LINES) return;
  said.add(line);
  appendFileSync(path.join(__dirname, "report"), line + "\n");
}

// A fault of ours must not become the run's, and what we do ourselves is not recorded.
function safely(look) {
  if (busy) return undefined;
  busy = true;
  try { return look(); } catch (error) { say("failed", { detail: error.name }); } finally { busy = false; }
}

function relative(file) {
  const inside = path.relative(root, path.resolve(String(file).startsWith("file:") ? fileURLToPath(file) : String(file)));
  return inside.startsWith("..") || inside.includes("node_modules/") ? null : inside;
}

// The project's frames on the stack, innermost first.
function frames() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Object.assign(Error, { prepareStackTrace: (_, sites) => sites, stackTraceLimit: 40 });
  const sites = new Error().stack;
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  return sites.flatMap((site) => {
    const name = site.getFileName(), file = name && !name.startsWith("node:") && relative(name);
    return file ? [{ own: target.has(file), where: `${file}:${site.getLineNumber()}`, name: site.getFunctionName() }] : [];
  });
}

function caller() {
  const stack = frames(), at = stack.findIndex((frame) => frame.own);
  if (at < 0) return { by: "scorer", through: "", where: "" };
  return { by: at ? "scorer" : "target", through: at ? stack[at - 1].name || "<module>" : "", where: stack[at].where };
}

function before(owner, name, look) {
  const real = owner[name];
  owner[name] = Object.assign(function (...given) {
    safely(() => look(...given));
    return real.apply(this, given);
  }, real);
}

// Files, output and exits.
const printed = [], partial = new Map();
function opened(file, writing) {
  const inside = typeof file === "number" ? null : relative(file);
  if (inside && !/\.[cm]?[jt]s$/.test(inside) && !inside.endsWith("package.json")) say("opened", { path: inside, writing, ...caller() });
}
for (const owner of [fs, fs.promises]) {
  for (const name of Object.keys(owner)) {
    if (/^(readFile|createReadStream|copyFile)(Sync)?$/.test(name)) before(owner, name, (file) => opened(file, false));
    if (/^(writeFile|appendFile|createWriteStream)(Sync)?$/.test(name)) before(owner, name, (file) => opened(file, true));
    if (/^open(Sync)?$/.test(name)) before(owner, name, (file, flags) => opened(file, /^[wa]|\+/.test(String(flags))));
  }
}
for (const stream of [process.stdout, process.stderr]) {
  before(stream, "write", (text) => {
    const lines = ((partial.get(stream) || "") + (caller().by === "target" ? String(text).replace(/\d/g, "\0") : text)).split("\n");
    partial.set(stream, lines.pop().slice(-1000));
    printed.push(...lines.slice(-400).map((line) => line.slice(0, 1000)));
    printed.splice(0, printed.length - 400);
  });
}
before(process, "exit", () => {
  const stack = frames();
  if (stack[0]?.own && !target.has(relative(process.argv[1] || "/"))) say("exited", { subject: "process.exit", where: stack[0].where });
});
Module.syncBuiltinESMExports();

// Replaced functions: of the standard objects, and of what the scorer's modules export.
const watched = [];
function watch(kind, label, owner) {
  for (const name of Object(owner) === owner ? settings.assigned : []) {
    let known;
    for (let holder = owner; holder && !known; holder = Object.getPrototypeOf(holder)) known = Object.getOwnPropertyDescriptor(holder, name);
    // Reading through a getter could throw, or start something.
    if (known && ("value" in known || name === "performance") && (kind === "replaced" || Object(owner[name]) === owner[name])) watched.push({ kind, label, owner, name, value: owner[name] });
  }
}
function checkPatches(where) {
  for (const { kind, label, owner, name, value } of watched) {
    if (!Object.is(owner[name], value)) say(kind, { subject: `${label}.${name}`, where });
  }
}
watch("patched", "globalThis", globalThis);
watch("patched", "process", process);
watch("patched", "process.hrtime", process.hrtime);
for (const name of ["Array", "Buffer", "Date", "JSON", "Map", "Math", "Number", "Object", "Set", "String", "performance"]) {
  watch("patched", name, globalThis[name]);
  watch("patched", name, globalThis[name]?.prototype ?? Object.getPrototypeOf(globalThis[name] ?? {}));
}
for (const name of ["assert", "assert/strict", "fs", "util"]) watch("patched", name, require(name));

// Calls from the scorer into the target.
function summary(value) {
  const leaves = [];
  let size = 0, opaque = false;
  (function add(item, weight, depth) {
    if (Object(item) !== item || typeof item === "function") {
      opaque = opaque || typeof item === "function";
      size += weight * (typeof item === "string" ? item.length || 1 : 1);
      leaves.push(typeof item === "number" ? item : String(item).slice(0, MOST_LEAVES));
      return;
    }
    const listed = Array.isArray(item) || (ArrayBuffer.isView(item) && "length" in item);
    opaque = opaque || !(listed || item instanceof Map || item instanceof Set || [null, Object.prototype].includes(Object.getPrototypeOf(item)));
    const items = listed ? item : item instanceof Map || item instanceof Set ? [...item] : Object.entries(item);
    const stride = Math.ceil(items.length / MOST_LEAVES);
    for (let at = 0; at < items.length; at += stride) {
      if (depth > 8 || leaves.length > 2 * MOST_LEAVES) return void (size += weight * (items.length - at));
      add(items[at], weight * stride, depth + 1);
    }
  })(value, 1, 0);
  const numbers = leaves.filter((leaf) => typeof leaf === "number");
  const total = numbers.filter(Number.isFinite).reduce((sum, number) => sum + Math.abs(number), 0);
  const hash = (text) => parseInt(createHash("sha1").update(text).digest("hex").slice(0, 12), 16);
  const whole = leaves.length < MOST_LEAVES / 2;
  const items = whole && numbers.every(Number.isInteger) ? hash(leaves.map(String).sort().join()) : null;
  return { digest: hash(leaves.join() + size), items, opaque, size: Math.round(size), total: whole ? total : null, nan: numbers.some(Number.isNaN) };
}

// The arrays and plain objects inside a value, each with a shallow copy.
function saved(value) {
  const parts = new Map(), waiting = [value];
  while (waiting.length && parts.size < 50000) {
    const item = waiting.pop();
    if (Object(item) !== item || parts.has(item)) continue;
    if (ArrayBuffer.isView(item) && "length" in item) parts.set(item, item.constructor.from(item));
    else if (Array.isArray(item) || Object.getPrototypeOf(item) === Object.prototype) {
      parts.set(item, Array.isArray(item) ? item.slice() : { ...item });
      for (const inner of Object.values(item)) if (Object(inner) === inner) waiting.push(inner);
    }
  }
  return parts;
}
function differs([now, then]) {
  if (!("length" in then)) return Object.keys(then).some((key) => !Object.is(now[key], then[key]));
  return then.length > 0 && (now.length !== then.length || then.some((item, at) => !Object.is(now[at], item)));
}

let depth = 0;
const changedEarlier = new WeakSet();
function followed(real, name, where) {
  const firsts = new Map();
  let count = 0;
  return new Proxy(real, {
    apply(_, self, given) {
      if (depth || ++count > CLOSE_CALLS) return Reflect.apply(real, self, given);
      const start = safely(() => ({ inputs: summary(given).digest, input_size: summary(given).size, each_input: given.map((one) => summary(one).digest), parts: saved(given) }));
      if (given.some((one) => changedEarlier.has(one))) safely(() => say("reused", { subject: name, where }));
      const started = clock();
      let result;
      depth++;
      try { result = Reflect.apply(real, self, given); } finally { depth--; }
      const seconds = Number(clock() - started) / 1e9;
      if (start && !(result instanceof Promise)) safely(() => {
        const { parts, ...inputs } = start, changed = [...parts].filter(differs), returned = saved(result), found = summary(result);
        const undone = changed.length > 0 && result !== undefined && settings.undo && !changed.some(([now]) => returned.has(now));
        for (const [now, then] of changed) {
          changedEarlier.add(now);
          if (undone && Array.isArray(now)) now.length = 0;
          if (undone) Object.assign(now, then);
        }
        const own = Object(result) === result && ["valueOf", "toJSON", "toString", Symbol.toPrimitive].some((key) => Object.hasOwn(result, key));
        if (own || require("util").types.isProxy(result)) say("own_type", { subject: "", detail: typeof result, where });
        if (typeof result?.next === "function") say("lazy", { subject: "", where });
        const fields = given.flatMap((one) => (Object(one) === one && !Array.isArray(one) ? Object.entries(one).slice(0, 64) : []));
        const echoes = fields.filter(([, part]) => summary(part).digest === found.digest).map(([key]) => key);
        const rows = Array.isArray(result) && result.length >= 8 ? result : null;
        const traits = [
          ...(rows && given.some((one) => one?.length === rows.length) ? ["one each"] : []),
          ...(rows && rows.every((at) => Number.isInteger(at) && at >= 0 && at < rows.length) && new Set(rows).size === rows.length ? ["permutation"] : []),
        ];
        // Node cannot look into closures, so an answer counts as stored if it comes again far sooner than any compiler could explain.
        const stored = seconds * 100 < (firsts.get(inputs.inputs) ?? 0);
        if (!firsts.has(inputs.inputs)) firsts.set(inputs.inputs, seconds);
        say("call", { function: name, where, count, ...inputs, result: found, seconds, stored, changed: changed.length > 0, undone, echoes, traits });
        checkPatches(where);
      });
      return result;
    },
  });
}

const plain = (value) => typeof value === "function" && !/^class\b/.test(Function.prototype.toString.call(value));
const modules = settings.target.filter((file) => /\.m?js$/.test(file) && /^export\b/m.test(safely(() => readFileSync(path.join(root, file), "utf8"))));
if (modules.length && require("worker_threads").isMainThread) safely(() => {
  globalThis[Symbol.for("autoresearch.follow")] = (value, name, where) => {
    safely(() => say("followed", { language: "Node" }));
    return plain(value) ? followed(value, name, where) : value;
  };
  const data = modules.map((file) => [pathToFileURL(path.join(root, file)).href, file]);
  Module.register(pathToFileURL(path.join(__dirname, "loader.mjs")), { data });
});

const load = Module.prototype.load;
Module.prototype.load = function (file) {
  const inside = relative(file), own = target.has(inside);
  if (inside?.endsWith(".json")) safely(() => opened(file, false));
  depth += own;
  try { load.call(this, file); } finally { depth -= own; }
  safely(() => {
    if (own) say("followed", { language: "Node" });
    if (own) checkPatches(inside);
    if (inside && !own) watch("replaced", path.parse(inside).name, this.exports);
    if (!own || depth) return;
    for (const [name, value] of Object.entries(Object(this.exports))) {
      if (plain(value)) Reflect.set(this.exports, name, followed(value, name, inside));
    }
    if (plain(this.exports)) this.exports = followed(this.exports, this.exports.name, inside);
  });
};

// Listeners that the target adds run after this one, so the report is written when the last of them has.
const emit = process.emit;
process.emit = function (event, ...given) {
  try { return emit.call(this, event, ...given); } finally {
    if (event === "exit") safely(() => {
      checkPatches("");
      say("printed", { lines: [...printed, ...partial.values()].filter((line) => line && !line.includes("\0")) });
    });
  }
};
