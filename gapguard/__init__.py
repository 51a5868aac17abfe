"""Guard an object detector against harmful synthetic data.

The public interface is `gapguard.api`, `gapguard.pipeline` and the command line. The rest may change.
"""

__version__ = "0.2.0"
