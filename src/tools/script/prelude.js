// Sets up a script's globals, and gives the host the three functions that drive it.
// A script can tamper with all of this, and gains nothing by it: the host checks every call.
({ argumentsAsJson, show, compile }, log, earlierResult) => {
  const print = (...values) => log(values.map(show).join(" "));
  globalThis.console = { log: print, info: print, debug: print, warn: print, error: print, table: print };

  const results = new Map();
  globalThis.result = (id) => {
    if (!results.has(id)) results.set(id, earlierResult(String(id)));
    return results.get(id);
  };

  let waiting = [];
  let sent = [];
  const call = (name, values, resolve, reject) => {
    if (values.length > 1) throw new TypeError(`${name} takes one object, and was given ${values.length} values.`);
    const json = values.length === 0 ? "{}" : argumentsAsJson(values[0]);
    waiting.push({ name, json, resolve, reject });
  };
  const tool = (name) => (...values) => new Promise((resolve, reject) => call(name, values, resolve, reject));
  const isToolName = (name) => typeof name === "string" && name !== "then" && name !== "toJSON";
  globalThis.tools = new Proxy({}, { get: (_, name) => (isToolName(name) ? tool(name) : undefined) });

  return {
    async start(code) {
      try {
        const value = await compile(code)();
        if (value !== undefined) print(value);
      } catch (thrown) {
        // Null is what the engine throws when it has no memory left.
        throw thrown === null || thrown instanceof Error ? thrown : show(thrown);
      }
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
