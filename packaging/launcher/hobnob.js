#!/usr/bin/env node
// The npm package's command: it finds this computer's binary, and runs it.
"use strict";

const { optionalDependencies } = require("./package.json");

/** @returns {string} */
function findProgram() {
  const isWindows = process.platform === "win32";
  const name = `hobnob-${isWindows ? "windows" : process.platform}-${process.arch}`;
  if (!(name in optionalDependencies)) {
    throw new Error(`there is no binary for ${process.platform} on ${process.arch}. Build it from source, with Rust.`);
  }
  try {
    return require.resolve(`${name}/${isWindows ? "hobnob.exe" : "hobnob"}`);
  } catch {
    throw new Error(
      `the package ${name}, which holds the binary, is missing.\n` +
        "Install hobnob again with --include=optional. On Linux it needs glibc, so with musl build it from source.",
    );
  }
}

/** @returns {Promise<void>} */
async function launch() {
  const program = findProgram();
  const args = process.argv.slice(2);
  // npx sends its child a copy of each Ctrl-C, which only a process in between can hold back.
  const isRunByNpm = "npm_lifecycle_event" in process.env;
  if (process.execve && process.platform !== "win32" && !isRunByNpm) {
    process.execve(program, [program, ...args], process.env);
  }
  await require("./child.js").runAsChild(program, args);
}

launch().catch((/** @type {Error} */ error) => {
  console.error(`hobnob: ${error.message}`);
  process.exit(1);
});
