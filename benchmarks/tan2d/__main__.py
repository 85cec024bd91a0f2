# Workers find their functions by module name, and cannot import a package's `__main__`.
from benchmarks.tan2d.timing import main

main()
