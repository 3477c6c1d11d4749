"""A small RoBERTa under Hugging Face Trainer. Prints mean milliseconds per step."""

import sys
import tempfile
import time

import torch
import transformers

torch.manual_seed(0)
torch.set_num_threads(1)
steps, warm_up = int(sys.argv[1]) if len(sys.argv) > 1 else 100, 10
ends = []


class Stopwatch(transformers.TrainerCallback):
    def on_step_end(self, args, state, control, **kwargs):
        if state.global_step in (warm_up, warm_up + steps):
            ends.append(time.perf_counter())


config = transformers.RobertaConfig(
    vocab_size=1000, hidden_size=64, num_hidden_layers=2, num_attention_heads=2, intermediate_size=128
)
rows = [{"input_ids": ids, "labels": int(ids[0]) % 2} for ids in torch.randint(3, 1000, (1024, 48))]
with tempfile.TemporaryDirectory() as out:
    args = transformers.TrainingArguments(
        out, max_steps=warm_up + steps, use_cpu=True, save_strategy="no", report_to=[], disable_tqdm=True
    )
    model = transformers.RobertaForSequenceClassification(config)
    transformers.Trainer(model, args, train_dataset=rows, callbacks=[Stopwatch()]).train()
print(f"{(ends[1] - ends[0]) / steps * 1e3:.3f}")
