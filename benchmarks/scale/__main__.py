"""Production sizes: up to 100,000 frames of 1280 × 720 with boxes of 16 px. A stopped run goes on.

The real data has 12 train and 21 val frames. The floor only reads, hashes and decodes the images, on all cores.
"""

from benchmarks.harness import report
from benchmarks.scale.advice import advice
from benchmarks.scale.agreement import agreement
from benchmarks.scale.cost import cleanvision, profile, sizes
from benchmarks.scale.projects import base, pipeline
from benchmarks.scale.sight import rare_faults, small_boxes

if __name__ == "__main__":
    report(sizes, cleanvision, profile, base, pipeline, small_boxes, rare_faults, agreement, advice)
