"""`tlrr`, our own model: it finds an event through labelled moments of related events."""
