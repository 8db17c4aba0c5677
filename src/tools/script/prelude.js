// Sets up a script's globals, and gives the host the functions that drive it.
// A script can tamper with all of this, and gains nothing by it: the host checks every call.
({ argumentsAsJson, show, compile }, explain, log, earlierResult) => {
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
    // An error that is made here knows the line of the call.
    waiting.push({ name, json, resolve, reject, error: new Error() });
  };
  const tool = (name) => (...values) => new Promise((resolve, reject) => call(name, values, resolve, reject));
  const isToolName = (name) => typeof name === "string" && name !== "then" && name !== "toJSON";
  globalThis.tools = new Proxy({}, { get: (_, name) => (isToolName(name) ? tool(name) : undefined) });

  const timers = new Map();
  let timersSet = 0;
  globalThis.setTimeout = (work, milliseconds, ...values) => {
    if (typeof work !== "function") throw new TypeError("setTimeout takes a function, and then the milliseconds.");
    timers.set(++timersSet, { due: Date.now() + (milliseconds > 0 ? +milliseconds : 0), run: () => work(...values) });
    return timersSet;
  };
  globalThis.clearTimeout = (id) => void timers.delete(id);
  const earliestTimer = () => [...timers].reduce((first, next) => (first?.[1].due <= next[1].due ? first : next), undefined);

  let source = "";
  let valueOf;
  let latest;
  const explained = (thrown) => {
    // Null is what the engine throws when it has no memory left.
    if (thrown === null) return thrown;
    return thrown instanceof Error ? explain(thrown, source, valueOf, latest) : show(thrown);
  };

  return {
    // Gives whether the script has returned a value.
    async start(code) {
      source = code;
      try {
        const value = await compile(code)((lookUp) => (valueOf = lookUp));
        if (value !== undefined) print(value);
        return value !== undefined;
      } catch (thrown) {
        throw explained(thrown);
      }
    },
    takeCalls() {
      [sent, waiting] = [waiting, []];
      return sent.map(({ name, json }) => [name, json]);
    },
    settle(index, kind, text) {
      const { name, resolve, reject, error } = sent[index];
      if (kind === "error") return reject(Object.defineProperty(error, "message", { value: text, writable: true }));
      latest = { name, value: kind === "json" ? JSON.parse(text) : text };
      resolve(latest.value);
    },
    // The milliseconds until the next timer, if one is set.
    nextTimer: () => (timers.size > 0 ? Math.max(earliestTimer()[1].due - Date.now(), 0) : undefined),
    countDueTimers: () => [...timers.values()].filter(({ due }) => due <= Date.now()).length,
    fireTimer() {
      const [id, timer] = earliestTimer() ?? [];
      timers.delete(id);
      try {
        timer?.run();
      } catch (thrown) {
        throw explained(thrown);
      }
    },
  };
};
