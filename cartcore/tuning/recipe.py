"""How a tuned forest is made.

A round grows a part of random trees and a part of extra trees. Each part gets the shrinkage that
does best out of bag, and then the two are blended and stretched. The first round fits y, and the
second what the first misses out of bag. At the end every choice but the link is folded into the
nodes' values, so that the plain mean of the trees is the whole sum.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from cartcore._core.parameters import GrowthParameters
from cartcore._data.rows import Data
from cartcore.pruning.shrinkage import LEAST_RATIO, candidate_strengths, cut_and_shrink
from cartcore.pruning.subtrees import subtree
from cartcore.tree.forest import Forest
from cartcore.tree.packing import PackedTree
from cartcore.tuning.choosing import Choice, Chooser
from cartcore.tuning.growing import Grower
from cartcore.tuning.judges import ClassJudge, NumberJudge, Stretch, sums_of
from cartcore.tuning.links import Link

RESIDUAL_SHARE = 0.4  # of the trees
LEAST_TREES_FOR_RESIDUALS = 40  # the residuals of fewer are mostly the trees' own noise
LEAST_RESIDUAL_SPLIT = 10  # rows
RESIDUAL_SCALES = (0.25, 0.5, 0.75, 1.0, 1.25, 1.5)
BLENDS = (0.5, 0.25, 0.75, 0.0, 1.0)  # the random trees' share of a round
FLOORS = (0.2, 0.1, 0.03, 0.01, 0.0)  # as shares of the centre. The highest wins a tie
# A part is seldom shrunk this many times less than the one before it, or than its own first trees.
# So it does not grow the splits that even such a strength would cut, which saves time and memory.
MOST_STRENGTH_DROP = 4
PILOT_TREES = 12


class Round(NamedTuple):
    """What a round fits, and the options that it chooses among."""

    data: Data
    growths: Sequence[GrowthParameters]  # of the random trees, and of the extra trees
    strengths: np.ndarray
    stretches: Sequence[Stretch]
    blends: Sequence[float] = BLENDS
    fits_residuals: bool = False


@dataclass
class Part:
    """Trees that were grown alike. They add weight * (their mean - origin) to the centre."""

    growth: GrowthParameters
    fits_residuals: bool
    seeds: list[int]
    trees: list[PackedTree]  # as grown. They leave for the forest once the weight is known
    strength: float
    effect: np.ndarray  # out of bag, each row's mean - origin; 0 if every tree drew it
    crossed_effect: np.ndarray  # the same, under the strength that was chosen without the row
    weight: float = 0.0


class Step(NamedTuple):
    """An option: which of some effects is added to the sums, and how it is stretched."""

    effect: int
    stretch: Stretch


class Tuned(NamedTuple):
    parts: list[Part]
    forest: Forest  # the trees of all the parts, with their weights folded in
    link: Link
    out_of_bag: np.ndarray  # (rows, classes), after the link; NaN for a row that every tree drew


class Tuner:
    """Makes one forest, with a tree for each seed."""

    def __init__(
        self, data: Data, growths: Sequence[GrowthParameters], grower: Grower, seeds: list[int]
    ) -> None:
        self._data, self._growths, self._grower, self._seeds = data, growths, grower, seeds
        kind = ClassJudge if data.n_classes else NumberJudge
        self._judge = kind(data, growths[0].criterion, grower.root(data, growths[0]))
        self._chooser = Chooser(data, grower.sampling, seeds[0])
        self._parts: list[Part] = []
        self._trees: list[PackedTree] = []
        self._sums = np.asfortranarray(np.tile(self._judge.centre, (len(data.y), 1)))
        self._crossed_sums = self._sums.copy("F")
        self._is_scored = np.zeros(len(data.y), bool)

    def tuned(self) -> Tuned:
        data, seeds, n_first = self._data, self._seeds, len(self._seeds)
        if len(seeds) >= LEAST_TREES_FOR_RESIDUALS:
            n_first -= round(RESIDUAL_SHARE * len(seeds))
        strengths = candidate_strengths(data.weights, len(data.y))
        first = Round(data, self._growths, strengths, [Stretch(0.0), *self._judge.stretches])
        steps = self._add_round(first, seeds[:n_first])
        if seeds[n_first:]:
            self._add_round(self._residual_round(first, steps.best.stretch.power), seeds[n_first:])
        return self._finish(steps, FLOORS)

    def fixed(self) -> Tuned:
        """An even blend of unshrunk trees, for rows that are too few to choose by."""
        only = Round(self._data, self._growths, np.zeros(1), [Stretch()], [0.5])
        return self._finish(self._add_round(only, self._seeds), [0.0])

    def _residual_round(self, first: Round, power: float) -> Round:
        judge = self._judge
        y = np.ascontiguousarray(judge.residuals(judge.predict(self._sums, judge.link(power))))
        criterion = judge.residual_criterion
        return first._replace(
            data=first.data._replace(y=y, n_classes=(), representatives=None),
            growths=[
                growth._replace(criterion=criterion, min_samples_split=LEAST_RESIDUAL_SPLIT)
                for growth in first.growths
            ],
            stretches=[Stretch(scale, power) for scale in (0.0, *RESIDUAL_SCALES)],
            fits_residuals=True,
        )

    def _add_round(self, round_: Round, seeds: list[int]) -> Choice[Step]:
        """Grow the two parts, weigh them, and add their effect to the sums."""
        half, blends = (len(seeds) + 1) // 2, round_.blends
        first = self._add_part(round_, round_.growths[0], seeds[:half])
        last = self._add_part(round_, round_.growths[1], seeds[half:]) if seeds[half:] else first
        effects = [blend * first.effect + (1 - blend) * last.effect for blend in blends]
        steps = self._choose(effects, round_.stretches)

        def crossed_effect(step: Step) -> np.ndarray:
            blend, scale = blends[step.effect], step.stretch.scale
            return scale * (blend * first.crossed_effect + (1 - blend) * last.crossed_effect)

        at, (scale, _) = steps.best
        first.weight += scale * blends[at]
        last.weight += scale * (1 - blends[at])
        self._sums += scale * effects[at]
        self._crossed_sums += steps.crossed(crossed_effect)
        self._fold(first)
        self._fold(last)
        return steps

    def _add_part(self, round_: Round, growth: GrowthParameters, seeds: list[int]) -> Part:
        """Grow some trees, and choose their shrinkage."""
        data, strengths, trees = round_.data, round_.strengths, []
        if self._parts:
            expected = self._parts[-1].strength
        else:
            trees = self._grower.grow(data, growth, seeds[:PILOT_TREES])
            expected = strengths[self._choose_strength(round_, trees, seeds[:PILOT_TREES])[0]]
        if expected:  # strengths[1] is the weight of one row
            n_rows = int(LEAST_RATIO * expected / strengths[1] / MOST_STRENGTH_DROP)
            growth = growth._replace(min_samples_split=max(growth.min_samples_split, n_rows))
        trees += self._grower.grow(data, growth, seeds[len(trees) :])

        best, effect, crossed = self._choose_strength(round_, trees, seeds)
        strength = strengths[best].item()
        part = Part(growth, round_.fits_residuals, seeds, trees, strength, effect, crossed)
        self._parts.append(part)
        return part

    def _choose_strength(
        self, round_: Round, trees: list[PackedTree], seeds: list[int]
    ) -> tuple[int, np.ndarray, np.ndarray]:
        """The position of the best strength, and the trees' effect and crossed effect."""
        effects = self._grower.out_of_bag(round_.data, trees, seeds, round_.strengths)
        is_scored = ~np.isnan(effects[0, :, 0])
        effects -= self._origin(round_.fits_residuals)
        effects[:, ~is_scored] = 0
        self._is_scored |= is_scored & (not round_.fits_residuals)
        # The round may yet give the trees no weight, but that would tell no strength from another.
        steps = self._choose(effects, [each for each in round_.stretches if each.scale])
        best = steps.best.effect
        return best, effects[best].copy("K"), steps.crossed(lambda step: effects[step.effect])

    def _choose(
        self, effects: Sequence[np.ndarray] | np.ndarray, stretches: Sequence[Stretch]
    ) -> Choice[Step]:
        judge = self._judge
        links = {stretch: judge.link(stretch.power) for stretch in stretches}

        def losses(step: Step) -> np.ndarray:
            sums = self._sums + step.stretch.scale * effects[step.effect]
            return judge.losses(judge.predict(sums, links[step.stretch]))

        steps = [Step(*pair) for pair in product(range(len(effects)), stretches)]
        return self._chooser.choose(steps, losses)

    def _finish(self, first_steps: Choice[Step], floors: Sequence[float]) -> Tuned:
        """Choose the link's floor. The first round has chosen its power."""
        judge, power = self._judge, first_steps.best.stretch.power

        def losses(floor: float) -> np.ndarray:
            return judge.floor_losses(judge.predict(self._sums, judge.link(power, floor)))

        floor = self._chooser.choose(floors, losses).best
        out_of_bag = first_steps.crossed(
            lambda step: judge.predict(self._crossed_sums, judge.link(step.stretch.power, floor))
        )
        out_of_bag[~self._is_scored] = np.nan
        return Tuned(self._parts, Forest.of(self._trees), judge.link(power, floor), out_of_bag)

    def _origin(self, fits_residuals: bool) -> np.ndarray | float:
        return 0.0 if fits_residuals else self._judge.centre

    def _fold(self, part: Part) -> None:
        """Move the part's trees to the forest, with values that give it its weight in the mean."""
        factor = part.weight * len(self._seeds) / len(part.seeds)
        origin = self._origin(part.fits_residuals)
        while part.trees:  # so that each is freed as it goes
            self._trees.append(self._scaled(part.trees.pop(0), part.strength, factor, origin))

    def _scaled(
        self, grown: PackedTree, strength: float, factor: float, origin: np.ndarray | float
    ) -> PackedTree:
        """The tree, cut and shrunk, with centre + factor * (value - origin) at each node."""
        tree = grown.unpack()
        if factor:
            tree = cut_and_shrink(tree, strength)
        else:
            tree = subtree(tree, np.zeros(tree.node_count, bool))
        sums = self._judge.centre + factor * (sums_of(tree) - origin)
        value = np.ascontiguousarray(self._judge.predict(sums, None))[:, None]
        tree = replace(tree, value=value, unshrunk_value=None)
        if self._data.n_classes or grown.criterion != "squared_error":
            return PackedTree.of(tree)
        # Unless it is shrunk, it is the tree of targets so scaled, and packs in half the room.
        return PackedTree.of(replace(tree, impurity=factor**2 * tree.impurity), grown.criterion)
