"""Tells a chat, a webhook or a mailbox that a study has ended or is stuck."""
