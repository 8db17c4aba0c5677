// Sets up a script's globals, and gives the host the three functions that drive it.
// A script can tamper with all of this, and gains nothing by it: the host checks every call.
(log, earlierResult) => {
  const { parse, stringify, rawJSON } = JSON;
  // From 1e21 on, a number is written with an exponent, and nobody takes it for exact.
  const isRounded = (value) => Number.isInteger(value) && !Number.isSafeInteger(value) && Math.abs(value) < 1e21;

  const keepWhole = (value, { source }) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
  JSON.parse = (text, reviver) => {
    // A reviver makes parsing slow, so it is used only where a long integer may be.
    if (!/\d{16}/.test(text)) return parse(text, reviver);
    return parse(text, function (key, parsed, context) {
      const value = keepWhole(parsed, context);
      return reviver ? reviver.call(this, key, value, context) : value;
    });
  };
  BigInt.prototype.toJSON = function () {
    return rawJSON(this.toString());
  };

  const shown = (_, value) => {
    if (isRounded(value)) return `about ${value} (use BigInt for the exact integer)`;
    if (value instanceof Promise) return "[a promise, which needs await]";
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Set) return [...value];
    if (value instanceof Error || (typeof value === "number" && !Number.isFinite(value))) return String(value);
    return value;
  };
  const show = (value) => {
    const plain = shown("", value);
    return (typeof plain === "string" ? plain : (stringify(plain, shown) ?? String(plain))).toWellFormed();
  };
  const print = (...values) => log(values.map(show).join(" "));
  globalThis.console = { log: print, info: print, debug: print, warn: print, error: print, table: print };

  globalThis.result = (id) => {
    const text = earlierResult(String(id));
    if (text === undefined) throw new Error(`There is no result with the id ${id}.`);
    return text;
  };

  const exact = (key, value) => {
    if (isRounded(value)) throw new RangeError(`${key} is too large for a number to hold exactly. Use a BigInt.`);
    return value;
  };
  let waiting = [];
  let sent = [];
  const call = (name) => (values) =>
    new Promise((resolve, reject) => {
      waiting.push({ name, json: stringify(values ?? {}, exact) ?? "null", resolve, reject });
    });
  const isToolName = (name) => typeof name === "string" && name !== "then" && name !== "toJSON";
  globalThis.tools = new Proxy({}, { get: (_, name) => (isToolName(name) ? call(name) : undefined) });

  const AsyncFunction = (async () => {}).constructor;
  return {
    async start(code) {
      const value = await new AsyncFunction(code)();
      if (value !== undefined) print(value);
    },
    takeCalls() {
      [sent, waiting] = [waiting, []];
      return sent.map(({ name, json }) => [name, json]);
    },
    settle(index, kind, text) {
      const { resolve, reject } = sent[index];
      if (kind === "error") reject(new Error(text));
      else resolve(kind === "json" ? JSON.parse(text) : text);
    },
  };
};
