"""Whether a release crowds real data out under the user's own `train` settings, and which real share cures that."""

from collections.abc import Sequence
from dataclasses import replace

from gapguard.data.dataset import Sample
from gapguard.data.release import Release
from gapguard.gate.arena import Arena
from gapguard.gate.trial_result import SHARES, Amount, Cure
from gapguard.training.mixture import Mixture
from gapguard.training.recipe import Recipe

_NOTABLE_FALL = 0.9  # the real share must fall below this part of what it was
_MOST_LENGTH = 3.0


def judge_amount(arena: Arena, release: Release, proposed: Mixture) -> Amount | None:
    before = arena.own.share_of_real(arena.real, release.before)
    after = proposed.share_of_real(arena.real, release.after)
    if after >= _NOTABLE_FALL * before:
        return None

    def recipe(title: str, mixture: Mixture, synthetic: Sequence[Sample]) -> Recipe:
        return mixture.recipe(title, arena.real, synthetic, _length(arena, release, synthetic))

    baseline = recipe("the baseline at your share", arena.own, release.before)
    candidate = recipe("the candidate at your share", proposed, release.after)
    last = arena.last_round(baseline, candidate, only_for_harm=True)
    if last.blindness:
        return None
    cure = None
    for share in (share for share in SHARES if share > after and last.overall.outcome == "harm"):
        cured = recipe(f"the candidate with real data at {share}", replace(proposed, real_share=share), release.after)
        tried = arena.last_round(baseline, cured, only_for_harm=True).overall
        if tried.smoothed.delta > -arena.gate.max_f1_drop / 2:
            cure = Cure(share, tried.f1_candidate)
            break
    return Amount(**vars(last.overall), real_shares=(before, after), cure=cure)


def _length(arena: Arena, release: Release, synthetic: Sequence[Sample]) -> float:
    """As a share of the trial's steps. A training that counts epochs grows with its data."""
    train = arena.train
    if train.steps is None and train.engine == "ultralytics":
        return min((len(arena.real) + len(synthetic)) / (len(arena.real) + len(release.before)), _MOST_LENGTH)
    return min((train.steps or arena.gate.trial_steps) / arena.gate.trial_steps, 1.0)
