"""Turns a command that starts a process somewhere into a sandbox: commands, files, egress and brokering."""

from reeval_kit_isolation._sandbox import CAPABILITIES, isolated
from reeval_kit_isolation._variables import CA_VARIABLES, host_certificates

__all__ = ["CAPABILITIES", "CA_VARIABLES", "host_certificates", "isolated"]
