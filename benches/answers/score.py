#!/usr/bin/env python3
"""Counts how many ordinary questions a model answers rightly through hobnob, with the shipped config.

Usage: score.py HOBNOB BASE_URL MODEL

A question in questions.json has `ask`, and says where its true answer comes from:

- `sql` is a query of the sample database that gives one value.
- `zone` means the time there now. With `given`, such as "09:30 Europe/Paris", it means the time there at that
  moment today.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

SMALL_NUMBERS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
OPTIONS = ["--json", "--temperature", "0", "--max-tokens", "250", "--max-steps", "6"]


@dataclass
class Hobnob:
    program: Path
    url: str
    model: str

    def run(self, *words: str) -> subprocess.CompletedProcess[str]:
        """Runs as a newcomer would. The folder is the root, since its name is in the prompt and must not vary."""
        with tempfile.TemporaryDirectory() as home:
            command = [str(self.program), *words]
            return subprocess.run(command, cwd="/", env={"HOME": home}, input="", capture_output=True, text=True)

    def look_up(self, sql: str) -> str | float:
        [row] = json.loads(self.run("call", "read_query", f"query={sql}").stdout)
        [value] = row.values()
        return value if isinstance(value, str) else float(value)


def ways_to_write_value(value: str | float) -> list[str]:
    if isinstance(value, str):
        return [re.escape(value) + "s?"]
    whole, _, fraction = f"{value:.2f}".rstrip("0").partition(".")
    digits = rf"{whole}\.{fraction}0*" if fraction else rf"{whole}(\.0+)?"
    word = [SMALL_NUMBERS[int(value)]] if value in range(len(SMALL_NUMBERS)) else []
    return [rf"(?<![\d][.:,-]){digits}(?![.:,-]\d)", *word]


def ways_to_write_time(moment: datetime) -> list[str]:
    minutes = rf":{moment:%M}(:\d\d)?"
    half, other = ("a", "p") if moment.hour < 12 else ("p", "a")
    on_the_dial = minutes if moment.minute else f"({minutes})?"
    return [
        rf"0?{moment.hour}{minutes}(?!(:\d\d)? ?{other}\.?m)",
        rf"0?{moment.hour % 12 or 12}{on_the_dial} ?{half}\.?m",
    ]


def true_moments(question: dict[str, str], began: datetime) -> list[datetime]:
    """A question about the present has a true answer for each minute that it took."""
    if "given" in question:
        clock, zone = question["given"].split()
        today = began.astimezone(ZoneInfo(zone)).date()
        moments = [datetime.combine(today, time.fromisoformat(clock), ZoneInfo(zone))]
    else:
        first = began.replace(second=0, microsecond=0)
        moments = [first + timedelta(minutes=n) for n in range((datetime.now(UTC) - first) // timedelta(minutes=1) + 1)]
    return [moment.astimezone(ZoneInfo(question["zone"])) for moment in moments]


def judge(hobnob: Hobnob, question: dict[str, str]) -> str:
    began = datetime.now(UTC)
    run = hobnob.run("ask", *OPTIONS, "--base-url", hobnob.url, "--model", hobnob.model, question["ask"])
    events = [json.loads(line) for line in run.stdout.splitlines()]
    if not any(event["type"] == "reply" for event in events) and "Asking again" not in run.stderr:
        sys.exit(f"The model gave no reply: {run.stderr}")
    if "sql" in question:
        truths = ways_to_write_value(hobnob.look_up(question["sql"]))
    else:
        truths = [way for moment in true_moments(question, began) for way in ways_to_write_time(moment)]
    answer = events[-1].get("text", "")
    is_true = any(re.search(rf"(?<!\w){truth}(?!\w)", answer, re.IGNORECASE) for truth in truths)
    has_result = any(event["type"] == "tool_result" and not event["is_error"] for event in events)
    if is_true and has_result:
        verdict = "right"
    elif run.returncode != 0 or events[-1].get("all_calls_failed"):
        verdict = "flagged"
    else:
        verdict = "wrong"
    print(f"{verdict:8}{question['ask']}\n{'':8}{' '.join(answer.split())[:200]}", flush=True)
    return verdict


def main() -> None:
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    hobnob = Hobnob(Path(sys.argv[1]).resolve(), sys.argv[2], sys.argv[3])
    questions = json.loads(Path(__file__).with_name("questions.json").read_bytes())
    verdicts = Counter(judge(hobnob, question) for question in questions)
    print(", ".join(f"{verdicts[verdict]} {verdict}" for verdict in ["right", "flagged", "wrong"]))


if __name__ == "__main__":
    main()
