"""The manifest: the format version, and each data file's kind and checksum."""

import hashlib
import json
from pathlib import Path

VERSION = 1

FULL_NAMES = {
    "f16": "float16",
    "bf16": "bfloat16",
    "e4m3": "float8e4m3",
    "e5m2": "float8e5m2",
    "e4m3fnuz": "float8e4m3fnuz",
    "e5m2fnuz": "float8e5m2fnuz",
}
KIND_BY_NAME = {"table16_sha256": "hop_digests", "avg_scalar": "avg_scalars", "avg_int": "avg_integers"}
KIND_BY_ENDING = {"edges": "hop_pairs", "decode": "decode", "from_f32": "encode"}


def describe(path: Path) -> dict[str, str]:
    """Return the manifest fields that a file's name implies."""
    if path.suffix == ".json":
        return {"kind": "collectives"}
    if path.stem in KIND_BY_NAME:
        return {"kind": KIND_BY_NAME[path.stem]}
    short_type, _, ending = path.stem.partition("_")
    if short_type in FULL_NAMES and path.suffix == ".bin":
        return {"kind": "hop_table", "type": FULL_NAMES[short_type], "op": ending.capitalize()}
    if short_type in FULL_NAMES and ending in KIND_BY_ENDING:
        return {"kind": KIND_BY_ENDING[ending], "type": FULL_NAMES[short_type]}
    raise SystemExit(f"{path}: the name matches no kind of vector file")


def write_manifest(data: Path) -> None:
    """List every file in the folders of data."""
    entries = [
        {
            "path": path.relative_to(data).as_posix(),
            **describe(path),
            "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
        }
        for path in sorted(data.glob("*/[!.]*"), key=Path.as_posix)
    ]
    lines = ",\n".join("  " + json.dumps(entry) for entry in entries)
    (data / "manifest.json").write_bytes(f'{{"version": {VERSION}, "files": [\n{lines}\n]}}\n'.encode())
