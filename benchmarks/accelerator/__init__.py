"""One command that checks and times an accelerator."""
