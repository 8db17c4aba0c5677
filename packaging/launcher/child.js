// Runs a program as a child, with the signals and the exit status that it would have in our place.
"use strict";

const { spawn } = require("node:child_process");
const { once } = require("node:events");
const { constants } = require("node:os");
const { setTimeout: sleep } = require("node:timers/promises");

/** @typedef {import("node:child_process").ChildProcess} ChildProcess */

/** @type {NodeJS.Signals[]} */
const PASSED_SIGNALS = ["SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"];
/** @type {NodeJS.Signals[]} Windows gives these to every process of the console. */
const CONSOLE_SIGNALS = ["SIGINT", "SIGBREAK", "SIGHUP"];
/** The copy of a Ctrl-C that npx sends comes within this many milliseconds. */
const COPY_DELAY = 250;
const PARENT_CHECK_INTERVAL = 200;

/**
 * Passes on each SIGINT that the child did not get too. Ctrl-C reaches the whole process group.
 * Node does not say who sent a signal, so an idle member of the group shows it, by dying or not.
 * @param {ChildProcess} child
 * @returns {Promise<never>}
 */
async function passInterrupts(child) {
  for (;;) {
    const witness = spawn("/bin/cat", { stdio: ["pipe", "ignore", "ignore"] });
    const witnessEnd = once(witness, "exit");
    await once(process, "SIGINT");
    witness.stdin.destroy();
    const [, signal] = await witnessEnd;
    if (signal === "SIGINT") {
      await sleep(COPY_DELAY);
    } else {
      child.kill("SIGINT");
    }
  }
}

/**
 * npx passes SIGTERM only to the shell that it started us with. Debian's shell dies of it, and passes nothing on.
 * @param {ChildProcess} child
 * @returns {Promise<void>}
 */
async function endWithParent(child) {
  const parent = process.ppid;
  while (process.ppid === parent) {
    await sleep(PARENT_CHECK_INTERVAL);
  }
  child.kill("SIGTERM");
}

/**
 * @param {string} program
 * @param {string[]} args
 * @returns {Promise<never>}
 */
async function runAsChild(program, args) {
  const isWindows = process.platform === "win32";
  // The listeners come first, so that no signal can end us and leave the child behind.
  for (const signal of isWindows ? CONSOLE_SIGNALS : ["SIGINT"]) {
    process.on(signal, () => {});
  }
  for (const signal of isWindows ? [] : PASSED_SIGNALS) {
    process.on(signal, () => child.kill(signal));
  }
  const child = spawn(program, args, { stdio: "inherit" });
  if (!isWindows) {
    passInterrupts(child);
  }
  // Any other parent may mean to leave us running in the background.
  if (/^"?hobnob"?$/.test(process.env.npm_lifecycle_script ?? "")) {
    endWithParent(child);
  }
  await once(child, "exit");
  if (child.signalCode) {
    process.removeAllListeners(child.signalCode);
    process.kill(process.pid, child.signalCode);
    // Node outlives some signals, such as SIGPIPE.
    process.exit(128 + constants.signals[child.signalCode]);
  }
  process.exit(child.exitCode);
}

module.exports = { runAsChild };
