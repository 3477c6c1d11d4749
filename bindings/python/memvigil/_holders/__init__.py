"""Finds the Python variable that keeps a leak alive.

A census walks the heap from the job's variables, and weighs what each path retains. A path that gains
weight between two censuses, at the leak's rate, is its holder. The walk itself is the library's.

The search runs in short slices, and holds only text, numbers and classes. Objects are read through C slots
alone, so none of the job's code runs. These modules import nothing but each other: see loader.py.
"""
