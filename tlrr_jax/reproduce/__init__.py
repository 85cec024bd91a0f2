"""The paper's tables: what each trains, and what the paper reports."""
