"""The facts about fx. It speaks its gateway's own API, which reeval can't read, so it has no route and no meter."""

from reeval_agent_fx._layout import layout
from reeval_agent_fx._session import FxSession
from reeval_kit_agent import Agent, harness_factory

fx = harness_factory(
    Agent("fx", "fx", "fx", None, layout, FxSession, keys=("AI_GATEWAY_API_KEY",), edit_tools=FxSession.edit_tools)
)
