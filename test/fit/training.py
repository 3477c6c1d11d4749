"""Two steps of one job of the matrix, with two micro-batches each."""

import contextlib
import copy
import dataclasses
import functools

import peft
import torch
import torch.distributed as dist
import transformers
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.nn import functional
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils.checkpoint import checkpoint

CHUNK = 1024


@dataclasses.dataclass(frozen=True)
class Job:
    architecture: str
    hidden: int
    layers: int
    vocabulary: int
    length: int
    batch: int
    gpu_gib: int
    precision: str = "bfloat16"  # or float32, or autocast
    attention: str = "sdpa"
    optimizer: str = "adamw"  # or fused, or adafactor
    lora: bool = False
    checkpointing: bool = False
    chunked_loss: bool = False
    pairs: bool = False  # DPO, with a reference model
    shards: int = 1
    trainer: bool = False
    expandable: bool = False


class Block(nn.Module):
    def __init__(self, job):
        super().__init__()
        self.is_eager, self.heads = job.attention == "eager", job.hidden // 64
        self.norms = nn.ModuleList([nn.LayerNorm(job.hidden), nn.LayerNorm(job.hidden)])
        self.mix, self.out = nn.Linear(job.hidden, 3 * job.hidden), nn.Linear(job.hidden, job.hidden)
        self.up, self.down = nn.Linear(job.hidden, 4 * job.hidden), nn.Linear(4 * job.hidden, job.hidden)

    def forward(self, x):
        query, key, value = (
            self.mix(self.norms[0](x)).unflatten(2, (3, self.heads, 64)).permute(2, 0, 3, 1, 4)
        )
        if self.is_eager:
            mixed = (query @ key.transpose(2, 3) / 8).softmax(-1) @ value
        else:
            mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.norms[1](x))))


class OwnModel(nn.Module):
    """One that no library defines."""

    def __init__(self, job):
        super().__init__()
        self.recomputes = job.checkpointing
        self.words = nn.Embedding(job.vocabulary, job.hidden)
        self.blocks = nn.ModuleList(Block(job) for _ in range(job.layers))
        self.to_words = nn.Linear(job.hidden, job.vocabulary, bias=False)

    def states(self, ids):
        x = self.words(ids)
        for block in self.blocks:
            x = checkpoint(block, x, use_reentrant=False) if self.recomputes else block(x)
        return x

    def forward(self, ids):
        return self.to_words(self.states(ids))


def library_model(job):
    sizes = {
        "hidden_size": job.hidden,
        "num_hidden_layers": job.layers,
        "num_attention_heads": job.hidden // 64,
    }
    text = {
        "vocab_size": job.vocabulary,
        "max_position_embeddings": job.length,
        "use_cache": False,
        "pad_token_id": 1,
    }
    wide = {"intermediate_size": 4 * job.hidden}
    gated = {
        "intermediate_size": job.hidden * 7 // 2,
        "num_key_value_heads": job.hidden // 256,
        "head_dim": 64,
    }
    kind, settings = {
        "llama": (transformers.AutoModelForCausalLM, text | gated),
        "qwen3": (transformers.AutoModelForCausalLM, text | gated | {"tie_word_embeddings": True}),
        "gemma2": (transformers.AutoModelForCausalLM, text | gated),
        "gpt2": (transformers.AutoModelForCausalLM, text),
        "gpt_neox": (transformers.AutoModelForCausalLM, text | wide),
        "bert": (transformers.AutoModelForSequenceClassification, text | wide),
        "vit": (transformers.AutoModelForImageClassification, wide | {"image_size": 384}),
    }[job.architecture]
    config = transformers.AutoConfig.for_model(job.architecture, **sizes, **settings)
    model = kind.from_config(config, attn_implementation=job.attention, dtype=torch.get_default_dtype())
    if job.checkpointing:
        model.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})
    return model


class ChunkedLoss(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, labels=None):
        if isinstance(self.model, OwnModel):
            states, head = self.model.states(input_ids), self.model.to_words
        else:
            states, head = (
                self.model.base_model(input_ids).last_hidden_state,
                self.model.get_output_embeddings(),
            )

        def loss_of(part, targets):
            return functional.cross_entropy(head(part).float(), targets)

        chunks = zip(states.flatten(0, 1).split(CHUNK), input_ids.flatten().split(CHUNK))
        return {"loss": sum(checkpoint(loss_of, *chunk, use_reentrant=False) for chunk in chunks)}


def build(job):
    torch.set_default_dtype(torch.bfloat16 if job.precision == "bfloat16" else torch.float32)
    with torch.device("meta" if job.shards > 1 else "cuda"):
        model = OwnModel(job) if job.architecture == "own" else library_model(job)
    torch.set_default_dtype(torch.float32)
    layers = next(one for one in model.modules() if isinstance(one, nn.ModuleList) and len(one) == job.layers)
    if job.lora:
        inner = {id(one) for one in layers.modules()}
        linear = (nn.Linear, transformers.pytorch_utils.Conv1D)
        targets = [
            name for name, one in model.named_modules() if id(one) in inner and isinstance(one, linear)
        ]
        peft.inject_adapter_in_model(peft.LoraConfig(r=16, target_modules=targets), model)
    if job.chunked_loss:
        model = ChunkedLoss(model)
    if job.shards > 1:
        dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=job.shards)
        for part in (*layers, model):
            fully_shard(part, mesh=dist.device_mesh.init_device_mesh("cuda", (job.shards,)))
        model.to_empty(device="cuda")
    return model.train()


def log_likelihood(job, model, ids):
    if job.chunked_loss:
        return model(ids)["loss"].expand(len(ids))
    logits = model(ids) if job.architecture == "own" else model(input_ids=ids).logits
    return logits.float().log_softmax(-1).gather(2, ids[..., None]).sum((1, 2))


def loss_of(job, model, reference):
    zeros = functools.partial(torch.zeros, device="cuda", dtype=torch.long)
    ids = zeros(job.batch * (1 + job.pairs), job.length)
    if job.pairs:
        own = log_likelihood(job, model, ids)
        with torch.no_grad():
            theirs = log_likelihood(job, reference, ids)
        chosen, rejected = (own - theirs).chunk(2)
        return -functional.logsigmoid(chosen - rejected).mean()
    if job.chunked_loss:
        return model(ids)["loss"]
    if job.architecture == "own":
        return functional.cross_entropy(model(ids).flatten(0, 1).float(), ids.flatten())
    if job.architecture == "vit":
        images = zeros(job.batch, 3, 384, 384, dtype=torch.bfloat16 if job.precision == "bfloat16" else None)
        return model(pixel_values=images, labels=zeros(job.batch)).loss
    return model(input_ids=ids, labels=zeros(job.batch) if job.architecture == "bert" else ids).loss


def optimizer_for(job, model):
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    if job.optimizer == "adafactor":
        return torch.optim.Adafactor(weights)
    return torch.optim.AdamW(weights, fused=job.optimizer == "fused" or None)


def train_with_trainer(job, model):
    arguments = transformers.TrainingArguments(
        "out",
        per_device_train_batch_size=job.batch,
        gradient_accumulation_steps=2,
        max_steps=2,
        bf16=job.precision == "autocast",
        report_to=[],
        save_strategy="no",
        disable_tqdm=True,
        dataloader_pin_memory=False,
    )
    arguments._n_gpu = 1
    ids = torch.zeros(job.length, dtype=torch.long)
    rows = [{"input_ids": ids, "labels": ids}] * (4 * job.batch)
    transformers.Trainer(
        model, arguments, train_dataset=rows, optimizers=(optimizer_for(job, model), None)
    ).train()


def train(job):
    torch.backends.cuda.enable_cudnn_sdp(False)
    torch.backends.cudnn.enabled = False
    model = build(job)
    if job.trainer:
        train_with_trainer(job, model)
        return
    reference = copy.deepcopy(model).eval().requires_grad_(False) if job.pairs else None
    optimizer = optimizer_for(job, model)
    for _ in range(2):
        for _ in range(2):
            with (
                torch.autocast("cuda", torch.bfloat16)
                if job.precision == "autocast"
                else contextlib.nullcontext()
            ):
                loss = loss_of(job, model, reference)
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()
