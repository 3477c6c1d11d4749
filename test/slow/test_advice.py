"""Jobs that are killed for lack of memory must finish once memvigil's advice is followed."""

import re
import sys

import pytest
from harness import MIB, ROOT, Harness
from limits import required_cgroup

JOBS = ROOT / "test/field/jobs"
TRAINER = """
import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments
config = BertConfig(vocab_size=99, hidden_size=128, num_hidden_layers=8, num_attention_heads=4, intermediate_size=512)
data = [{"input_ids": torch.ones(256, dtype=torch.long), "labels": 0}] * 256
arguments = TrainingArguments("out", use_cpu=True, max_steps=3, per_device_train_batch_size=64,
                              save_strategy="no", report_to="none", disable_tqdm=True)
Trainer(BertForSequenceClassification(config), arguments, train_dataset=data).train()
"""
# The job, its arguments, its limit in MiB, the advice, and the edit that follows it.
CASES = {
    "batch": ("fit_model.py", "batch 64", 1400, r"a batch of (\d+)", "int(sys.argv[2])", r"\1"),
    "optimizer": ("fit_model.py", "adam", 1400, "Adafactor", "AdamW", "Adafactor"),
    "workers": ("fit_worker_copies.py", "", 1200, r"num_workers=\d", "num_workers=4", r"\g<0>"),
    "logits": (
        "fit_trainer_eval.py",
        "",
        900,
        "preprocess_logits_for_metrics",
        "compute_metrics=",
        r"\g<0>=lambda logits, _: logits.argmax(-1), compute_metrics=",
    ),
    "trainer": (
        None,
        "",
        1400,
        r"per_device_train_batch_size=\d+",
        "per_device_train_batch_size=64",
        r"\g<0>",
    ),
    "recomputing": (None, "", 2400, "gradient_checkpointing=True", "use_cpu", r"\g<0>, use_cpu"),
}


@pytest.mark.parametrize("name", CASES)
def test_the_advised_job_finishes(tmp_path, name):
    watched = Harness(tmp_path)
    job, arguments, mib, advice, old, new = CASES[name]
    source = TRAINER if job is None else (JOBS / job).read_text()

    def run(text):
        env = {"OMP_NUM_THREADS": 1, "HF_HUB_OFFLINE": 1, "HF_HUB_DISABLE_TELEMETRY": 1}
        with required_cgroup(mib * MIB) as limited:
            return watched.run(*limited, sys.executable, watched.script(text), *arguments.split(), env=env)

    died = run(source)
    advised = re.search(advice, died.findings("killed")[0]["advice"] or "")
    assert advised, died.stderr
    cured = run(source.replace(old, advised.expand(new)))
    assert cured.status == 0, died.stderr + cured.stderr
