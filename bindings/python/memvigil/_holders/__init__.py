"""Finds the Python variable that keeps a leak alive.

A census walks the heap from the job's variables, and weighs what each path retains. A path that gains
weight between two censuses, at the leak's rate, is its holder. Only text and numbers outlive a census, and
objects are read through C slots alone, so none of the job's code runs.
"""
