"""The command: parse, call, print. Heavy modules are imported inside each command."""
