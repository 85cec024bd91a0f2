"""2D-TAN, the paper's own TLRR that is built on it, and the fast convolution that both use."""
