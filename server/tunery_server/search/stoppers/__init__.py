"""The built-in rules that stop a trial early."""
