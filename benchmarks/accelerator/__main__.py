import sys

# Workers find their functions by module name, and cannot import a package's `__main__`.
from benchmarks.accelerator.report import main

sys.exit(main())
