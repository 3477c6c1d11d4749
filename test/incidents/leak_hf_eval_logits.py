"""A Trainer callback keeps the full-vocabulary logits of a probe batch after every
step, although only the predicted token ids are ever needed."""

import tempfile
import time

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments

torch.set_num_threads(1)
VOCAB = 4000


class Probe(TrainerCallback):
    def __init__(self):
        self.prompt = torch.randint(VOCAB, (4, 28))
        self.history = []

    def on_step_end(self, args, state, control, model=None, **kwargs):
        with torch.no_grad():
            logits = model(self.prompt).logits  # BLAME
        self.history.append(logits)
        time.sleep(0.025)


config = GPT2Config(
    vocab_size=VOCAB, n_positions=32, n_embd=32, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0
)
rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(VOCAB, (512, 16))]
with tempfile.TemporaryDirectory() as out:
    args = TrainingArguments(
        out,
        max_steps=200,
        per_device_train_batch_size=2,
        use_cpu=True,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
    )
    Trainer(GPT2LMHeadModel(config), args, train_dataset=rows, callbacks=[Probe()]).train()
