"""Hugging Face's Trainer saves a small BERT, and resumes it."""

import torch
import transformers

torch.set_num_threads(1)
transformers.utils.logging.disable_progress_bar()
sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
rows = [{"input_ids": torch.arange(16) + row, "labels": row % 2} for row in range(64)]
for steps, resume in ((40, False), (80, True)):
    transformers.set_seed(0)
    model = transformers.BertForSequenceClassification(transformers.BertConfig(vocab_size=100, **sizes))
    arguments = transformers.TrainingArguments(
        "out", max_steps=steps, save_steps=20, use_cpu=True, report_to=[], disable_tqdm=True
    )
    trainer = transformers.Trainer(model, arguments, train_dataset=rows)
    trainer.remove_callback(transformers.PrinterCallback)  # it prints times
    print(trainer.train(resume_from_checkpoint=resume).training_loss)
