// The words for a script's error: its line, and the shape of the values that the line uses.
// `valueOf` gives one of the script's outermost variables by its name, and `latest` is the latest call with its result.
(error, code, valueOf, latest) => {
  const MOST_KEYS = 20;
  const shapeOf = (value, depth = 3) => {
    if (value === null) return "null";
    if (typeof value !== "object") return typeof value;
    if (value instanceof Promise) return "a promise, which needs await";
    if (Array.isArray(value)) return value.length && depth ? `[${value.length} × ${shapeOf(value[0], depth - 1)}]` : "[…]";
    if (value.constructor && value.constructor !== Object) return value.constructor.name;
    const keys = Object.keys(value);
    const fields = depth ? keys.slice(0, MOST_KEYS).map((key) => `${key}: ${shapeOf(value[key], depth - 1)}`) : [];
    return `{${fields.concat(fields.length < keys.length ? "…" : []).join(", ")}}`;
  };

  // The longest start of a chain such as `page.rows[0].name` that has a value.
  const describe = (chain) => {
    let [path, ...steps] = chain.split(/(?=[.[])/);
    let value = valueOf(path);
    if (typeof value === "function" || (path in globalThis && value === globalThis[path])) return [];
    for (const step of steps) {
      const next = value?.[step.replace(/[.[\]]/g, "")];
      if (next === undefined || typeof next === "function") break;
      [path, value] = [path + step, next];
    }
    return `${path} is ${shapeOf(value)}`;
  };
  const describeIfKnown = (chain) => {
    try {
      return describe(chain);
    } catch {
      return [];
    }
  };

  // The engine puts two lines of its own before the code.
  const number = /<input>:(\d+)/.exec(error.stack)?.[1] - 2;
  const line = code.split("\n")[number - 1];
  const words = [String(error)];
  if (line !== undefined) words.push(`Line ${number}: ${line.trim().slice(0, 300)}`);
  if (line !== undefined && error instanceof TypeError) {
    const withoutTexts = line.replace(/"[^"]*"|'[^']*'/g, "");
    const chains = withoutTexts.match(/(?<![\w$.])[A-Za-z_$][\w$]*(\.[\w$]+|\[\d+\])*/g) ?? [];
    const named = chains.filter((chain) => !/^(true|false|null|this|arguments)\b/.test(chain));
    const shapes = new Set(named.slice(0, 30).flatMap(describeIfKnown));
    words.push(...shapes);
    const ofLatest = latest && shapeOf(latest.value);
    if (latest && ![...shapes].some((shape) => shape.endsWith(ofLatest))) {
      words.push(`The latest result, of ${latest.name}, is ${ofLatest}`);
    }
  }
  return words.join("\n");
};
