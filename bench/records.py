"""The records of 100,000 sandboxes, for timing queries. Queries check no signature."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

SANDBOXES = 100_000
FIRST = datetime(2026, 1, 1, tzinfo=UTC)


def events(number: int) -> list[dict[str, object]]:
    """Each fetches from one host; each tenth is also refused by one of a thousand others."""
    fetch = {"host": "files.example.org", "port": 443}
    domain = f"stray{number // 10 % 1000}.example"
    refusal = {"verdict": "refused", "cause": "unlisted", "host": domain, "incident": domain}
    refusals: list[dict[str, object]] = [] if number % 10 else [{"event": "lookup", **refusal}]
    return [
        {"event": "start", "workspace": f"/home/dev/{number % 50}", "voucher": "0" * 512},
        {"event": "command", "command": 1, "argv": ["make", "test"]},
        {"event": "lookup", "verdict": "allowed", "host": fetch["host"]},
        {"event": "connect", "verdict": "allowed", **fetch},
        {"event": "close", "sent": 900, "received": 80_000, **fetch},
        *refusals,
        {"event": "exit", "command": 1, "reason": "exited", "exit_code": 0},
        {"event": "end", "reason": "exited", "exit_code": 0},
    ]


def write_records(directory: Path) -> None:
    directory.mkdir(parents=True)
    for number in range(SANDBOXES):
        # Scattered, as real IDs are.
        name = f"{number * 0x9E3779B97F4B % 16**12:012x}"
        time = f"{FIRST + timedelta(minutes=number):%Y-%m-%dT%H:%M:%S.%fZ}"
        with (directory / f"{name}.jsonl").open("w") as log:
            for seq, event in enumerate(events(number), 1):
                line = {"version": 1, "id": name, "seq": seq, "time": time, **event}
                seal = {"prev": "0" * 64, "sig": "0" * 128}
                print(json.dumps({**line, **seal}, separators=(",", ":")), file=log)
        (directory / f"{name}.mark").touch()
