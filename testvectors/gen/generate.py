"""Write data/collectives and data/manifest.json. Needs Python 3.10 or later, and nothing else."""

import argparse
import json
from pathlib import Path

import reduce_cases
from manifest import write_manifest
from move_cases import moves
from pitfall_cases import pitfalls

FILES = {
    "any_order": reduce_cases.any_order,
    "channels": reduce_cases.channels,
    "hard_values": reduce_cases.hard,
    "moves": moves,
    "one_rank": reduce_cases.one_rank,
    "pitfalls": pitfalls,
    "rings": reduce_cases.rings,
    "trees": reduce_cases.trees,
}


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    data = Path(__file__).resolve().parent.parent / "data"
    (data / "collectives").mkdir(exist_ok=True)
    for name, cases in FILES.items():
        lines = [json.dumps(case, separators=(",", ":")) for case in cases()]
        (data / "collectives" / f"{name}.json").write_bytes(("[\n" + ",\n".join(lines) + "\n]\n").encode())
        print(f"{name}.json: {len(lines)} cases", flush=True)
    write_manifest(data)


if __name__ == "__main__":
    main()
