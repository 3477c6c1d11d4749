# /// script
# requires-python = ">=3.11"
# dependencies = ["transformers==5.27.1", "accelerate==1.16.0", "torch==2.16.0", "numpy==2.4.6"]
# ///
"""transformers Trainer on a tiny GPT-2 with gathered evaluation logits, checkpoints each epoch, then generate."""

import tempfile

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

torch.manual_seed(0)


def data(n):
    return [{"input_ids": ids, "labels": ids} for ids in torch.randint(2000, (n, 32))]


model = GPT2LMHeadModel(
    GPT2Config(vocab_size=2000, n_embd=32, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0)
)
with tempfile.TemporaryDirectory() as out:
    args = TrainingArguments(
        out,
        num_train_epochs=3,
        per_device_train_batch_size=4,
        gradient_accumulation_steps=2,
        eval_strategy="epoch",
        save_strategy="epoch",
        report_to=[],
        use_cpu=True,
        disable_tqdm=True,
    )
    trainer = Trainer(
        model,
        args,
        train_dataset=data(1000),
        eval_dataset=data(480),
        compute_metrics=lambda p: {
            "accuracy": (p.predictions.argmax(-1)[:, :-1] == p.label_ids[:, 1:]).mean()
        },
    )
    trainer.train()
    trainer.predict(data(480))
model.eval().generate(
    torch.ones(16, 4, dtype=torch.long), max_new_tokens=300, min_new_tokens=300, pad_token_id=0
)
print("true steps:", trainer.state.global_step)
