"""The helper: the one process of ours that runs inside a sandbox.

These modules are sent there as source. They use the standard library alone, run on Python 3.7, and import
as little as they can, since every attempt waits for them. `reeval_core.toolkit` stands for its module of
tree operations, which is sent along.
"""
