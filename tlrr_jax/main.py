"""`python -m tlrr_jax.main --config=...` is `tlrr train`."""

import sys

from tlrr_jax import cli

if __name__ == "__main__":
    sys.exit(cli.main(["train", *sys.argv[1:]]))
