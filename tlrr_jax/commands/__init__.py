"""One module per `tlrr` command, with `add_arguments(parser)` and `run(args)`.

Heavy imports are made inside `run`, so that `--help` and a wrong flag answer at once.
"""
