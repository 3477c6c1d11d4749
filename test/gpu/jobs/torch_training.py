"""Training loops as people write them."""

import ctypes
import itertools
import os
import random
import time

import memvigil
import torch
import torch_story
from story import MIB, expect, expect_silence, series
from torch.utils.checkpoint import checkpoint_sequential
from torch_story import transformer

STEPS = 60


def train(model, batches, forward=None):
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    first = memvigil.snapshot().step
    steps = 0
    for batch in batches:
        (forward or model)(batch.cuda(non_blocking=True)).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        steps += 1
    assert memvigil.snapshot().step - first == steps


def sequences(count=STEPS):
    return (torch.randn(32, 128, 256, device="cuda") for _ in range(count))


def mixed_precision():
    model, scaler = transformer(), torch.amp.GradScaler()
    optimizer = torch.optim.AdamW(model.parameters())
    for batch in sequences():
        with torch.autocast("cuda", torch.float16):
            loss = model(batch).float().square().mean()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
    assert series() >= torch.cuda.memory_allocated() > 0
    expect_silence()


def checkpointing():
    model = transformer(layers=4)
    train(model, sequences(), lambda batch: checkpoint_sequential(model, 2, batch, use_reentrant=False))
    expect_silence()


def forked_pinned_loader():
    model, samples = transformer(), torch.randn(64, 128, 256).unbind() * (STEPS // 8)
    options = {"num_workers": 2, "pin_memory": True, "multiprocessing_context": "fork"}
    train(model, torch.utils.data.DataLoader(samples, batch_size=8, **options))
    assert series("pinned") >= MIB
    expect_silence()


def training_step():
    model, batch = transformer(), next(sequences())
    optimizer = torch.optim.AdamW(model.parameters(), capturable=True)

    def step():
        output = model(batch)
        output.square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        return output.detach()

    return step


def graphs():
    step, graph, side = training_step(), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph):
        output = step()
    graph.replay()
    torch.cuda.synchronize()
    before = series()
    for _ in range(150):
        graph.replay()
        memvigil.step()
    assert not torch_story.IS_REAL or output.isfinite().all().item()
    assert abs(series() - before) < 64 * MIB
    expect_silence()


def leaking():
    """Its tensors have the size of the activations, so few of them are sampled."""
    step, held = training_step(), []
    for _ in range(150):
        step()
    expect_silence()
    outside = series() - torch.cuda.memory_allocated()
    for _ in range(150):
        held.append(step().clone())  # kept
    expect("leak", "kept", per_step=4 * MIB)
    assert series() - outside == torch.cuda.memory_allocated()


def language_model():
    head = torch.nn.Linear(2048, 128256, device="cuda")
    return torch.nn.Sequential(transformer(2, 2048, 16), head, torch.nn.LogSoftmax(-1)).bfloat16()


def padded_batches(seed):
    dice = random.Random(seed)
    for _ in range(130):
        length = min(2048, max(int(dice.lognormvariate(5.5, 0.6)) for _ in range(8)))
        yield torch.zeros(16, length, 2048, device="cuda", dtype=torch.bfloat16)


def varying_lengths():
    """The cache takes a segment for each longer batch, and PyTorch frees idle ones when it must."""
    model = language_model()
    for seed in (1, 2):
        train(model, padded_batches(seed))
        expect_silence()
        assert torch.cuda.memory_reserved() > 2 * torch.cuda.memory_allocated()
        torch.cuda.empty_cache()


def small_leak_among_varying_lengths():
    held = []

    def leaking_batches():
        for batch in itertools.chain(padded_batches(3), padded_batches(4)):
            held.append(torch_story.empty(3 * MIB))  # small
            yield batch

    train(language_model(), leaking_batches())
    # Each floor holds a batch too, whose length varies, so even the exact total's slope is off by some percent.
    expect("leak", "small", per_step=3 * MIB, within=0.06)


def attend(length):
    if not torch_story.IS_REAL:
        return ctypes.CDLL("libcuda.so.1").run_cudnn_SDP_fprop(length)
    query = torch.zeros(1, 8, length, 64, device="cuda", dtype=torch.bfloat16)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.CUDNN_ATTENTION):
        return torch.nn.functional.scaled_dot_product_attention(query, query, query)


def attention_shapes():
    def bytes_per_step(lengths):
        before = series("host")
        for length in lengths:
            attend(length)
            time.sleep(0.006)
            memvigil.step()
        return (series("host") - before) / len(lengths)

    padded = [length + -length % 64 for length in range(100, 300)]
    bytes_per_step(padded)
    flat, growing = bytes_per_step(padded), bytes_per_step(range(100, 300))
    print(f"host bytes per step: {flat:.0f} with padded lengths, {growing:.0f} with a new length at each")
    expect_silence() if growing * 200 < 16 * MIB else expect_cure("fewer_attention_shapes")


def expect_cure(name):
    assert expect("leak")["cure"] == name


def forked_child():
    """PyTorch reports each free with the totals that the child has inherited."""
    held = [torch_story.empty(torch_story.share(0.5)), torch_story.empty(512)]
    if (child := os.fork()) == 0:
        held.pop()
        os._exit(series() != 0)
    assert os.waitpid(child, 0)[1] == 0


def trainer_with_lora():
    import peft
    import transformers

    sizes = {"hidden_size": 512, "intermediate_size": 1024, "num_hidden_layers": 2, "num_attention_heads": 8}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes))
    dice = random.Random(1)
    rows = [
        {"input_ids": ids, "labels": ids} for ids in ([1] * dice.randint(64, 1024) for _ in range(2 * STEPS))
    ]
    arguments = transformers.TrainingArguments(
        "trained", per_device_train_batch_size=1, gradient_accumulation_steps=2, num_train_epochs=1,
        save_strategy="no", report_to=[], disable_tqdm=True,
    )  # fmt: skip
    arguments._n_gpu = 1
    model = peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM"))
    transformers.Trainer(model, arguments, train_dataset=rows).train()
    assert memvigil.snapshot().step == STEPS and series() >= torch.cuda.memory_allocated() > 100 * MIB
    expect_silence()


def convolutions():
    torch.backends.cudnn.benchmark = True
    layers = [torch.nn.Conv2d(64, 64, 3, padding=1), torch.nn.BatchNorm2d(64), torch.nn.Conv2d(64, 64, 5)]
    sides = [64 + 16 * (step % 5) for step in range(2 * STEPS)]
    train(
        torch.nn.Sequential(*layers).cuda(),
        (torch.randn(32, 64, side, side, device="cuda") for side in sides),
    )


def compiled():
    model = transformer(layers=1)
    train(model, sequences(2 * STEPS), torch.compile(model, mode="reduce-overhead", fullgraph=True))


def one_rank_group():
    torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)
    train(torch.nn.parallel.DistributedDataParallel(transformer()), sequences(2 * STEPS))
    torch.distributed.destroy_process_group()


torch_story.run(globals())
