"""A judge that asks a language model."""

from reeval_judge_llm._judge import llm_judge

__all__ = ["llm_judge"]
