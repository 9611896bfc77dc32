"""The wire formats, one to a module."""

from collections.abc import Mapping

from reeval_kit_models._apis.base import Api
from reeval_kit_models._apis.chat_completions import ChatCompletions
from reeval_kit_models._apis.gemini import Gemini
from reeval_kit_models._apis.messages import Messages
from reeval_kit_models._apis.responses import Responses

__all__ = ["APIS", "Api"]

APIS: Mapping[str, Api] = {api.name: api for api in (Messages(), Responses(), ChatCompletions(), Gemini())}
