// How values cross a script's borders. What would arrive changed throws, and what the model reads says what it is.
// It also replaces the built-in functions that lose a value in silence.
(acceptTraces, unexplainedTraces) => {
  const { parse, stringify, rawJSON, isRawJSON } = JSON;
  const { isInteger, isSafeInteger, isFinite } = Number;
  const isRounded = (value) => isInteger(value) && !isSafeInteger(value);
  const tooLarge = (what) =>
    new RangeError(`${what} is too large for a number to hold exactly. Use a BigInt, such as 123n or BigInt("123").`);
  const kindOf = (value) => Object.prototype.toString.call(value).slice("[object ".length, -1);
  const isInvalidDate = (value) => value instanceof Date && isNaN(value);

  // Reading numbers

  const guarded = (convert, isLossy) =>
    new Proxy(convert, {
      apply(_, __, inputs) {
        const output = convert(...inputs);
        if (isLossy(inputs[0], output)) throw tooLarge(inputs[0]);
        return output;
      },
    });
  const roundsDigits = (input, output) =>
    isRounded(output) && typeof input !== "number" && /^\s*[-+]?(\d+|0x[\da-f]+)\s*$/i.test(input);
  globalThis.Number = Number.prototype.constructor = guarded(Number, roundsDigits);
  globalThis.parseFloat = Number.parseFloat = guarded(parseFloat, roundsDigits);
  globalThis.parseInt = Number.parseInt = guarded(parseInt, (_, output) => isRounded(output));
  globalThis.BigInt = BigInt.prototype.constructor = guarded(BigInt, isRounded);

  const keepWhole = (value, { source }) =>
    typeof value === "number" && !isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
  JSON.parse = (text, reviver) => {
    // A reviver makes parsing slow, so it is used only where a long integer may be.
    if (!/\d{16}/.test(text)) return parse(text, reviver);
    return parse(text, function (key, parsed, context) {
      const value = keepWhole(parsed, context);
      return reviver ? reviver.call(this, key, value, context) : value;
    });
  };

  const { join } = Array.prototype;
  Array.prototype.join = function (separator) {
    const gap = Array.prototype.findIndex.call(this, (item, index) => item === undefined && index in this);
    if (gap >= 0) throw new TypeError(`Item ${gap} of a list is undefined, which would be written as nothing.`);
    return join.call(this, separator);
  };

  // Writing JSON

  const digitsOf = BigInt.prototype.toString;
  BigInt.prototype.toString = function (radix) {
    const digits = digitsOf.call(this, radix);
    acceptTraces(digits);
    return digits;
  };
  BigInt.prototype.toJSON = function () {
    return rawJSON(this.toString());
  };

  // What `value` is, if JSON has no form for it.
  const misfit = (value) => {
    if (value === undefined) return "undefined";
    if (typeof value === "number") return isFinite(value) ? null : String(value);
    if (typeof value === "string") return value.isWellFormed() ? null : "a text with half a character";
    if (value === null || typeof value === "boolean" || Array.isArray(value) || isRawJSON(value)) return null;
    if (value instanceof Promise) return "a promise that was not awaited";
    if (![Object.prototype, null].includes(Object.getPrototypeOf(value))) {
      return kindOf(value) === "Object" ? "an object that is not plain" : `of the type ${kindOf(value)}`;
    }
    if (Object.getOwnPropertySymbols(value).length > 0) return "an object with a symbol for a key";
    return Object.keys(value).every((key) => key.isWellFormed()) ? null : "an object with half a character in a key";
  };
  function exact(key, value) {
    // By now, an invalid date has made itself null.
    const fault = value === null && isInvalidDate(this[key]) ? "an invalid date" : misfit(value);
    if (!fault && !isRounded(value)) return value;
    const place = Array.isArray(this) ? `Item ${key} of a list` : key === "" ? "The value" : stringify(key);
    throw fault ? new TypeError(`${place} is ${fault}, which JSON cannot hold.`) : tooLarge(place);
  }
  JSON.stringify = (value, replacer, indent) => {
    if (Array.isArray(replacer)) {
      stringify(value, exact);
      return stringify(value, replacer, indent);
    }
    if (typeof replacer !== "function") return stringify(value, exact, indent);
    function replacedExactly(key, original) {
      const replaced = replacer.call(this, key, original);
      const isLeftOut = replaced === undefined && !Array.isArray(this);
      return isLeftOut ? undefined : exact.call(this, key, replaced);
    }
    return stringify(value, replacedExactly, indent);
  };

  const argumentsAsJson = (values) => {
    const json = stringify(values, exact);
    const [trace] = unexplainedTraces(json);
    if (trace === undefined) return json;
    if (!/^\d/.test(trace)) {
      throw new TypeError(`A text in the arguments has ${trace} where a value belongs. If you mean that, write it in quotes.`);
    }
    throw new RangeError(`A text in the arguments has ${trace}, which may have lost digits. Use a BigInt and its toString().`);
  };

  // Showing values to the model

  const hasNamesForKeys = (map) =>
    ["string", "number"].some((type) => [...map.keys()].every((key) => typeof key === type));
  function shown(key, value) {
    if (value === null) return isInvalidDate(this[key]) ? "Invalid Date" : null;
    // Nobody takes 6.02e+23 for an exact integer.
    if (isRounded(value) && !/^-?[\d.]{1,15}e/.test(value)) return `about ${value} (use BigInt for the exact integer)`;
    if (typeof value === "number") return isFinite(value) ? value : String(value);
    if (typeof value === "string") {
      const digits = unexplainedTraces(value.toWellFormed()).find((trace) => /^\d/.test(trace));
      return digits ? `${value} [${digits} may have lost digits. Use a BigInt and its toString().]` : value;
    }
    if (value instanceof Promise) return "[a promise, which needs await]";
    if (value instanceof Map) return hasNamesForKeys(value) ? Object.fromEntries(value) : [...value];
    if (value instanceof Set || (ArrayBuffer.isView(value) && "length" in value)) return [...value];
    if (["Object", "Array", "Boolean", "BigInt"].includes(kindOf(value))) return value;
    return String(value);
  }
  const show = (value) => {
    const json = stringify(value, shown);
    return (json.startsWith('"') ? parse(json) : json).toWellFormed();
  };

  // Reading the code

  const AsyncFunction = (async () => {}).constructor;
  const compile = (code) => {
    // The program hands out a way to read its variables, for the words of an error.
    const directive = /^\s*["']use strict["']/.test(code) ? '"use strict"; ' : "";
    const program = new AsyncFunction(`${directive}arguments[0]((__name) => eval(__name)); ${code}`);
    // The engine's own parser tells code from strings and comments: only those can hold an @.
    const isCode = (at) => {
      try {
        return !new AsyncFunction(`${code.slice(0, at)}@${code.slice(at)}`);
      } catch {
        return true;
      }
    };
    for (const { 0: literal, index } of code.matchAll(/(?<![\w$]|(?<!\.)\.)(\d[\d_]{15,}|0[box][\da-f_]{14,})(?![\w.])/gi)) {
      if (!isSafeInteger(+literal.replaceAll("_", "")) && isCode(index)) throw tooLarge(literal);
    }
    // A comment or a test with typeof names such a word without meaning to send it.
    const asides = /\/\/.*|\/\*[^]*?\*\/|typeof\b[^=;\n]*[=!]==?\s*["'`]undefined["'`]/g;
    const said = code.replace(asides, (aside, at) => (isCode(at) ? " ".repeat(aside.length) : aside));
    acceptTraces(said.replace(/undefined|NaN|Infinity/g, (word, at) => (isCode(at) ? "" : word)));
    return program;
  };

  return { argumentsAsJson, show, compile };
};
