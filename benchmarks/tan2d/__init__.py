"""Our models timed beside a plain PyTorch 2D-TAN."""
