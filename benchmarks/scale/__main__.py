"""Production sizes: up to 100,000 frames of 1280 × 720 with boxes of 16 px. docs/benchmarks.md has the method."""

from benchmarks.harness import report
from benchmarks.scale.advice import advice
from benchmarks.scale.agreement import agreement
from benchmarks.scale.cost import cleanvision, profile, sizes
from benchmarks.scale.projects import base, pipeline
from benchmarks.scale.sight import rare_faults, small_boxes

if __name__ == "__main__":
    report(sizes, cleanvision, profile, base, pipeline, small_boxes, rare_faults, agreement, advice)
