"""Runs jobs that do not fit their GPU, follows the first advice, and runs them again.

usage: memvigil run -- python matrix.py tuning|unseen|NUMBER...    on the fake GPU, or a real one of 80 GiB
It prints a line of JSON for each job, and then the score. The even numbers are for tuning.
"""

import dataclasses
import json
import multiprocessing
import os
import random
import re
import sys

import torch
import training
import transformers
from memvigil._native import library

JOBS = 64
SIZES = [(768, 12), (1024, 24), (1536, 28), (2048, 16), (2560, 32), (3072, 28), (4096, 32)]  # 0.1B to 8B
TEXT_MODELS = ["llama", "qwen3", "gemma2", "gpt2", "gpt_neox", "own"]


def draw(number):
    dice = random.Random(number)
    architecture = dice.choice([*TEXT_MODELS, "llama", "own", "bert", "vit"])
    writes = architecture in TEXT_MODELS
    hidden, layers = dice.choice(SIZES if writes else SIZES[:3])
    kind = dice.choice(["plain"] * 4 + ["pairs", "sharded", "trainer"]) if writes else "plain"
    job = training.Job(
        architecture,
        hidden,
        layers,
        vocabulary=dice.choice([32000, 50304, 128256, 151936, 256000]) if writes else 30522,
        length=dice.choice([512, 1024, 2048, 4096, 8192]) if writes else 512,
        batch=dice.choice([1, 2, 4, 8, 16]) * (1 if writes else 16),
        gpu_gib=0,
        precision=dice.choice(["bfloat16", "bfloat16", "autocast", "float32"]),
        attention=dice.choice(["eager"] * 3 if architecture == "gemma2" else ["sdpa", "sdpa", "eager"]),
        optimizer=dice.choice(["adamw", "fused"]),
        lora=dice.random() < 0.25,
        checkpointing=dice.random() < 0.35,
        pairs=kind == "pairs",
        shards=8 if kind == "sharded" else 1,
        trainer=kind == "trainer" and architecture != "own",
    )
    weights = (13 * hidden * hidden * layers + 2 * job.vocabulary * hidden) * (
        2 if job.precision == "bfloat16" else 4
    )
    # The models themselves must load.
    gpus = [size for size in (16, 24, 40, 80) if weights * (1 + job.pairs) / job.shards < 0.6 * size * 2**30]
    return dataclasses.replace(job, gpu_gib=dice.choice(gpus or [80]))


def try_in_child(job, results):
    os.environ["FAKE_GPU_MIB"] = str(job.gpu_gib * 1024 - 830)
    os.dup2(2, 1)
    if job.expandable:
        torch._C._accelerator_setAllocatorSettings("expandable_segments:True")
    try:
        training.train(job)
        peak = library().query("snapshot")["peak"]
        results.send({"fits": True, "most": torch.cuda.max_memory_allocated(), "peak": peak})
    except torch.OutOfMemoryError:
        failures = [
            one for one in library().query("findings") if one["kind"] in ("alloc_failed", "oversized")
        ]
        results.send({"fits": False, "advice": failures[-1]["advice"] or "", "finding": failures[-1]})
    except ValueError as refusal:  # of the advice, by the library
        results.send({"fits": False, "error": str(refusal)})
    os._exit(0)


def attempt(job):
    """Each has a fresh allocator, and none pays for the imports."""
    ours, theirs = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=try_in_child, args=(job, theirs))
    child.start()
    theirs.close()
    result = ours.recv()
    child.join()
    return result


def follow(job, advice):
    """The job as its owner would change it on reading the advice up to its first "or"."""
    first = advice.partition("; or ")[0]
    changes = {}
    for pattern, change in {
        r"a batch of (\d+)|batch_size=(\d+)": lambda size: {"batch": int(size)},
        r"at most (\d+)% of the batch": lambda share: {"batch": job.batch * int(share) // 100},
        r"halve": lambda _: {"batch": job.batch // 2},
        r"rows of at most ([\d,]+) tokens": lambda length: {"length": int(length.replace(",", ""))},
        r"chunk": lambda _: {"chunked_loss": True},
        r"sdpa|scaled_dot": lambda _: {"attention": "sdpa"},
        r"bfloat16": lambda _: {"precision": "bfloat16"},
        r"checkpointing": lambda _: {"checkpointing": True},
        r"fused": lambda _: {"optimizer": "fused"},
        r"[Aa]dafactor": lambda _: {"optimizer": "adafactor"},
        r"LoRA": lambda _: {"lora": True},
        r"over (\d+) GPUs": lambda count: {"shards": int(count)},
        r"expandable_segments": lambda _: {"expandable": True},
    }.items():
        if found := re.search(pattern, first):
            changes |= change(found[found.lastindex or 0])
    return dataclasses.replace(job, **changes), set(changes)


def largest_batch(job, peak):
    """memvigil counts the model's rows, of which a pair has two."""
    return peak["largest_batch"] and job.batch * peak["largest_batch"] // peak["cost"]["batch"]


def score(number):
    job = draw(number)
    healthy = None
    while (sick := attempt(job))["fits"]:
        healthy = healthy or (job, largest_batch(job, sick["peak"]))
        job = dataclasses.replace(job, batch=job.batch * 3)
    cured, changes = follow(job, sick["advice"])
    after = attempt(cured) if changes and cured.batch > 0 else {"fits": False}
    result = {
        "number": number,
        "job": dataclasses.asdict(job),
        "advice": sick["advice"],
        "cured": after["fits"],
    }
    if changes == {"batch"} and "halve" not in sick["advice"]:
        larger = dataclasses.replace(job, batch=cured.batch * 3 // 2 + 1)
        result["is_two_thirds"] = larger.batch >= job.batch or not attempt(larger)["fits"]
    if healthy and healthy[1]:
        result["larger_fits"] = attempt(dataclasses.replace(healthy[0], batch=healthy[1]))["fits"]
    if "FIT_EVIDENCE" in os.environ:
        result |= {"sick": sick, "after": after}
    return result


def main():
    for name in {*TEXT_MODELS, "bert", "vit"} - {"own"}:
        __import__(f"transformers.models.{name}.modeling_{name}")
    transformers.Trainer.__name__  # noqa: B018
    halves = {"tuning": range(0, JOBS, 2), "unseen": range(1, JOBS, 2)}
    results = []
    for number in [number for word in sys.argv[1:] for number in halves.get(word) or [int(word)]]:
        results.append(score(number))
        print(json.dumps(results[-1]), flush=True)
    batches = [one for one in results if "is_two_thirds" in one]
    larger = [one["larger_fits"] for one in results if "larger_fits" in one]
    print(
        f"cured {sum(one['cured'] for one in results)} of {len(results)}; "
        f"of {len(batches)} advised batches, {sum(one['cured'] for one in batches)} fit, "
        f"and {sum(one['is_two_thirds'] for one in batches)} are at least two thirds of the largest; "
        f"of {len(larger)} larger batches for a healthy run, {sum(larger)} fit"
    )


if __name__ == "__main__":
    main()
