"""`python -m tlrr_jax` is the `tlrr` command."""

import sys

from tlrr_jax import cli

if __name__ == "__main__":
    sys.exit(cli.main())
