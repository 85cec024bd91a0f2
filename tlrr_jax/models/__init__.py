"""The models. Each meets the contract in `contract.py`, and `registry.py` finds it by name."""
