"""Write a small project with the installed gapguard, and pack it, so that later releases can be tried on it.

Run `python tests/released/write_project.py ARCHIVE.tar.xz` in an empty folder, with tests/ on PYTHONPATH.
"""

import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import exporters
import toy
from conftest import commit, dvc, run, set_options

SMALL = [*toy.QUICK, "train.steps=40", "model.precision=fp32"]


def release(branch, reason):
    dvc("add", "data/synthetic")
    run("gapguard", "check", "--base", "main", "--no-trial", "--accept", reason)
    commit(f"Add the {branch} renders")


def branch_from_main(branch):
    run("git", "switch", "--create", branch, "main")
    dvc("checkout", "data/synthetic.dvc")


toy.write_real(Path("data/real"), counts=(6, 4, 4))
toy.write_yolo(Path("data/synthetic/first"), toy.scenes(6, 1))
run("gapguard", "init", "--real", "data/real", "--synthetic", "data/synthetic", *set_options(SMALL))
run("git", "remote", "add", "origin", "https://example.com/team/detector.git")
dvc("repro", "gap_track")
commit("Accept the first renders")

mixing = ["--real", "data/real", "--synthetic", "data/synthetic", "--count", "10"]
run("gapguard", "augment", "mixup", *mixing, "--out", "mixed")
toy.write_yolo(Path("data/synthetic/second"), toy.scenes(3, 2))
dvc("repro", "gap_track")
subprocess.run(["gapguard", "check", "--no-trial"], check=False)
commit("Add the second renders")

branch_from_main("rejected-row")
toy.put("data/synthetic/first/labels/f1_000.txt", Path("data/synthetic/first/labels/f1_000.txt").read_text() + "0 x\n")
release("rejected-row", "The stray row is harmless")

branch_from_main("difficult")
exporters.voc(Path("data/synthetic/third"), toy.scenes(3, 3))
for name, tags in (("f3_000", "<difficult>1</difficult><name>car"), ("f3_001", "<name>van")):
    file = Path(f"data/synthetic/third/Annotations/{name}.xml")
    toy.put(file, file.read_text().replace("<name>car", tags, 1))
release("difficult", "Vans are on their way")

branch_from_main("dont-care")
exporters.kitti(Path("data/synthetic/third"), toy.scenes(3, 3))
toy.put("data/synthetic/third/notes.bin", "Not judged")
release("dont-care", "The notes are harmless")

run("git", "switch", "main")
dvc("checkout", "data/synthetic.dvc")
flipped = toy.write_yolo(Path("../flipped"), toy.scenes(24, 4), relabel=toy.flipped)
subprocess.run(["gapguard", "audit", flipped, "--repair", "repaired"], check=False)
run("git", "gc", "--quiet")
for bulky in (".dvc/tmp", ".git/hooks", ".git/logs", "results/gapguard/data_docs", "stages/__pycache__"):
    shutil.rmtree(bulky, ignore_errors=True)
# Pages and pictures are views, and Data Docs brings fonts and scripts that are not gapguard's.
# Detectors hold the backbone's weights, which are not gapguard's either.
for file in (*Path("mlartifacts").rglob("*"), *Path("results").rglob("*.pt")):
    if file.suffix in (".html", ".png", ".pt"):
        file.unlink()
kept = {md5 for folder in ("data", "results") for md5 in toy.snapshot(folder).values()}
for file in Path(".dvc/cache/files/md5").glob("*/*"):
    content = file.read_bytes()
    is_label = content.startswith((b"<annotation", b"0 ", b"DontCare ", b"P0: ", b"Not judged"))
    is_data = is_label or content[16:24] == bytes([0, 0, 0, 96, 0, 0, 0, 64])
    if not (is_data or file.suffix == ".dir" or file.parent.name + file.name in kept):
        file.unlink()
with tarfile.open(sys.argv[1], "w:xz") as archive:
    archive.add(".", filter=lambda member: member.replace(uid=0, gid=0, uname="", gname="", deep=False))
