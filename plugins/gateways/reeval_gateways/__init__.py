"""Routes for model calls, besides the core's `direct()`."""

from reeval_gateways._endpoint import endpoint
from reeval_gateways._hosted import openrouter, vercel
from reeval_gateways._replay import replay
from reeval_gateways._scripted import scripted

__all__ = ["endpoint", "openrouter", "replay", "scripted", "vercel"]
