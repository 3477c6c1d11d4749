"""Healthy: an ordinary Trainer run on a tiny RoBERTa, with two loader workers that are
restarted every epoch, periodic evaluation and checkpoints."""

import tempfile

import torch
from transformers import RobertaConfig, RobertaForSequenceClassification, Trainer, TrainingArguments

torch.set_num_threads(1)


def make_rows(count):
    return [{"input_ids": ids, "labels": int(ids[0]) % 2} for ids in torch.randint(3, 1000, (count, 48))]


config = RobertaConfig(
    vocab_size=1000,
    hidden_size=64,
    num_hidden_layers=2,
    num_attention_heads=2,
    intermediate_size=128,
    max_position_embeddings=64,
)
with tempfile.TemporaryDirectory() as out:
    args = TrainingArguments(
        out,
        num_train_epochs=4,
        per_device_train_batch_size=16,
        use_cpu=True,
        dataloader_num_workers=2,
        eval_strategy="epoch",
        save_strategy="epoch",
        save_total_limit=1,
        logging_steps=50,
        report_to=[],
        disable_tqdm=True,
    )
    Trainer(
        RobertaForSequenceClassification(config),
        args,
        train_dataset=make_rows(1200),
        eval_dataset=make_rows(64),
    ).train()
