"""The oracle's results in a file, so that later runs need no PyTorch."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from ..formats.lora_i8 import BASE_FOLDER
from ..formats.manifest import MANIFEST, UNNAMED_SCHEMES
from ..formats.output import staged_output
from ..formats.site import Site
from ..oracle.case import Case
from ..oracle.installed import missing_reference
from ..oracle.trace import Expectations, Expected, Trace
from ..support.config import json_bytes
from ..support.errors import InputError
from ..tasks.registry import task_of

RECORD = "expected.safetensors"


def fingerprint(site: Site, cases: list[Case], base_folder: str = BASE_FOLDER) -> str:
    """Changes with anything that the oracle's results depend on, and so not with where the base lies."""
    tokenizer = site.config.data["tokenizer"]
    weights = [
        _base_hash(site),
        {adapter.name: adapter.sha256 for adapter in site.adapters},
        base_folder if tokenizer == site.base.folder else tokenizer,
    ]
    facts = [weights, task_of(site).recorded_settings(site.settings.data), [asdict(case) for case in cases]]
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


def _base_hash(site: Site) -> str:
    """Of the manifest as the first release wrote it, with no schemes named, so that its records outlast a rebuild."""
    manifest = json.loads(site.files(site.base.folder).path(MANIFEST).read_bytes())
    for entry in manifest["entries"]:
        if entry.get("scheme") == UNNAMED_SCHEMES.get(entry["kind"]):
            entry.pop("scheme", None)
    manifest["defaults"] = task_of(site).recorded_settings(manifest["defaults"])
    return hashlib.sha256(json_bytes(manifest, indent=None)).hexdigest()


def write_record(folder: Path, site: Site, cases: list[Case], results: Expectations, sources: list[Path]) -> None:
    arrays, index = {}, []
    for number, result in enumerate(results.cases):
        traces = {weights: trace for weights, trace in vars(result).items() if trace}
        index.append(
            {
                weights: {"order": trace.order, "reply": trace.reply, "text": trace.text, "rounding": trace.rounding}
                for weights, trace in traces.items()
            }
        )
        for weights, trace in traces.items():
            for name, visit in trace.order:
                arrays[f"{number}/{weights}/{name}/{visit}"] = np.ascontiguousarray(trace.outputs[name][visit])
    about = json.dumps({"fingerprint": fingerprint(site, cases), "index": index, "text": results.text})
    with staged_output(folder, expected=[RECORD], needs_bytes=0, sources=[site.root, *sources]) as staging:
        (staging / RECORD).write_bytes(safetensors.numpy.save(arrays, {"webpack-lora": about}))


def read_record(folder: Path, site: Site, cases: list[Case]) -> Expectations:
    # A record is of one site and one set of cases, so the remedy has to keep the other arguments.
    where = " where the [reference] extra is installed" if missing_reference() else ""
    path, again = folder / RECORD, f"Add --record to this command{where}, to make a new one."
    if folder.is_file():
        raise InputError(f"{folder} is a file.\nGive --expected the folder that holds {RECORD}.")
    if not path.is_file():
        raise InputError(f"{folder} holds no record.\n{again}")
    try:
        with safetensors.safe_open(path, "np") as file:
            about = json.loads((file.metadata() or {})["webpack-lora"])
            # Older records hold a remote base's address.
            if about["fingerprint"] not in (fingerprint(site, cases, each) for each in (BASE_FOLDER, site.base.folder)):
                raise InputError(
                    f"{path} is stale: it was recorded for other weights, shard sizes, settings or cases.\n"
                    f"Give the --cases and --quick that it was recorded with, if any.\n{again}"
                )
            results = []
            for number, entries in enumerate(about["index"]):
                traces = {
                    weights: Trace(reply=entry["reply"], text=entry.get("text"), rounding=entry.get("rounding", {}))
                    for weights, entry in entries.items()
                }
                for weights, entry in entries.items():
                    for name, visit in entry["order"]:
                        traces[weights].add(name, file.get_tensor(f"{number}/{weights}/{name}/{visit}"))
                results.append(Expected(traces["packed"], traces.get("original")))
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}).\n{again}") from error
    return Expectations(results, about.get("text"))
