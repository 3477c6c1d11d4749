"""A child trains a shared model from loader workers of its own. The argument is the start method."""

import sys

import torch
import toy


def train(model, optimizer, results):
    loader = torch.utils.data.DataLoader(
        toy.rows(200),
        batch_size=8,
        num_workers=2,
        persistent_workers=True,
        multiprocessing_context=sys.argv[1],
    )
    for _ in range(4):
        for batch in loader:
            toy.update(model, optimizer, batch)
    results.put(toy.digest(model))


if __name__ == "__main__":
    context = torch.multiprocessing.get_context(sys.argv[1])
    context.set_forkserver_preload(["toy"])
    model, optimizer = toy.problem()
    results = context.Queue()
    child = context.Process(target=train, args=(model.share_memory(), optimizer, results))
    child.start()
    assert results.get() == toy.digest(model)
    child.join()
    torch.save(model, "out/model.pt")
    print(child.exitcode, toy.digest(model))
