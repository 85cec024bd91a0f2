"""Models by name. Each lives in one file, behind the contract in `contract.py`."""
