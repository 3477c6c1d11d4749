"""A 1B Llama, for the fake GPU. Prints the median milliseconds of CPU time that a step takes on all threads."""

import statistics
import sys
import time

import torch
import transformers

torch.backends.cuda.enable_cudnn_sdp(False)
if "history" in sys.argv:
    torch.cuda.memory._record_memory_history(max_entries=100_000)
config = transformers.LlamaConfig(
    vocab_size=128256, hidden_size=2048, intermediate_size=8192, num_hidden_layers=16, num_attention_heads=32,
    num_key_value_heads=8, tie_word_embeddings=True, use_cache=False,
)  # fmt: skip
with torch.device("cuda"):
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
times = []
for _ in range(120):
    start = time.process_time()
    ids = torch.zeros(2, 1024, dtype=torch.long, device="cuda")
    model(input_ids=ids, labels=ids).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    times.append(time.process_time() - start)
print(statistics.median(times[20:]) * 1e3)
