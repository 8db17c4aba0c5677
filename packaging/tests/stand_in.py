"""Takes the binary's place behind the launcher, and prints what reaches it."""

import json
import signal
import sys

SIGNALS = {signal.SIGINT, signal.SIGHUP, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGQUIT}
PATIENCE = 10


def listen() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    print("listening", flush=True)
    while received := signal.sigtimedwait(SIGNALS, PATIENCE):
        print(signal.Signals(received.si_signo).name, flush=True)
        if received.si_signo == signal.SIGQUIT:
            return


match sys.argv[1:]:
    case ["listen"]:
        listen()
    case ["die"]:
        signal.raise_signal(signal.SIGTERM)
    case arguments:
        print(json.dumps({"arguments": arguments, "input": sys.stdin.read()}))
