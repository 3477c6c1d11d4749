"""Fine-tunes DistilBERT on short reviews, and keeps each review's embedding to plot at the end.

    memvigil run -- python examples/finetune_distilbert.py           # leaks
    memvigil run -- python examples/finetune_distilbert.py --fixed   # silent

The embedding is a slice of the last hidden state. Without a copy, each slice keeps that whole tensor alive.
"""

import argparse
import itertools
import random

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

MODEL = "distilbert/distilbert-base-uncased"
THINGS = ("film", "plot", "acting", "score", "ending", "dialogue", "camera work", "cast")
VERDICTS = (
    ("dull", "a mess", "hard to sit through", "forgettable", "clumsy", "far too long"),
    ("a delight", "gripping", "beautifully done", "moving", "sharp", "worth seeing twice"),
)
REVIEWS = [
    (f"{opening} the {thing} was {verdict}.", label)
    for label, verdicts in enumerate(VERDICTS)
    for opening, thing, verdict in itertools.product(("I thought", "Honestly,", "To me"), THINGS, verdicts)
]


def load_model() -> torch.nn.Module:
    model = AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=2)
    model.distilbert.requires_grad_(False)  # training the top layer alone is quick on a CPU
    model.distilbert.transformer.layer[-1].requires_grad_(True)
    return model.train()


def fine_tune(steps: int, fixed: bool) -> None:
    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), load_model()
    optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], lr=1e-4)
    embeddings = []
    for step in range(1, steps + 1):
        texts, labels = zip(*random.sample(REVIEWS, 8))
        batch = tokenizer(list(texts), padding="max_length", max_length=48, return_tensors="pt")
        outputs = model(**batch, labels=torch.tensor(labels), output_hidden_states=True)  # allocates the leak
        outputs.loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        first_token = outputs.hidden_states[-1][:, 0].detach()
        embeddings.append(first_token.clone() if fixed else first_token)
        if step % 20 == 0:
            print(f"step {step}: loss {outputs.loss.item():.3f}", flush=True)
    kept = sum(embedding.untyped_storage().nbytes() for embedding in embeddings)
    print(f"the embeddings keep {kept // steps} bytes per step")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--fixed", action="store_true", help="copy each slice")
    parser.add_argument("--steps", type=int, default=100)
    arguments = parser.parse_args()
    random.seed(0)
    torch.manual_seed(0)
    fine_tune(arguments.steps, arguments.fixed)
