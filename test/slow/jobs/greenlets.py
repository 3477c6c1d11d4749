"""Greenlets, as under gevent, swap the stack beneath training steps and large allocations."""

import greenlet
import toy

model, optimizer = toy.problem()


def work(depth):
    if depth:
        return next(map(work, [depth - 1]))  # through C, so that there is a native stack to swap
    for batch in toy.rows().split(8):
        scratch = bytearray(2**24)
        greenlet.getcurrent().parent.switch()
        toy.update(model, optimizer, batch)
    return len(scratch)


for _ in range(5):
    waiting = [(greenlet.greenlet(work), depth) for depth in range(0, 40, 10)]
    while waiting := [(each, depth) for each, depth in waiting if not each.dead]:
        for each, depth in waiting:
            each.switch(depth)
print(toy.digest(model))
