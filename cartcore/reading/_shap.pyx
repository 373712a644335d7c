"""Exact path-dependent SHAP values of one tree, at a cost per row of nodes * depth.

On the path to a leaf of value v, let z[j] be the share of the training weight that the splits on
feature j keep, and o[j] be 1 if the row passes them all, else 0. Shapley's weights are Beta
integrals, so the leaf gives feature i

    v * integral from 0 to 1 of (o[i] - z[i]) / f[i](t) * P(t) dt,

where f[j](t) = z[j] * (1 - t) + o[j] * t, and P is the product of f over the path's features.
With d such features the integrand is a polynomial of degree below d, so Gauss-Legendre quadrature
at ceil(d / 2) points is exact, and it is stable because no factor is negative.

One pass finds P at those points on the way down, and sums v * P over each subtree on the way up.
A branch on feature i then credits i with the integral of its subtree's sum times the change that
the branch makes to (o[i] - z[i]) / f[i]. Along a path these changes add up to the leaf's own term.
"""

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from cartcore.tree._forks cimport NO_CHILD

import numpy as np

cdef enum:
    MOST_LANES = 64  # rows that go through the tree side by side
    SCRATCH_DOUBLES = 1 << 21  # a very deep tree, or one of many classes, gets fewer lanes

# The branch that leads to a node.
cdef struct Branch:
    int32_t depth
    int32_t feature
    int32_t earlier_depth  # of the last branch above on the same feature; 0 if there is none
    int32_t split  # the parent's position among the splits
    bint is_left
    bint is_leaf
    double share  # of the parent's weight
    double z_before  # z of its feature, at the parent

# Arrays by depth, for the path to the node in hand. The last axis of each is the lane.
cdef struct Path:
    Py_ssize_t n_lanes
    int32_t* nodes
    double* passes  # o of each branch's feature
    double* products  # (depth, point): P
    double* sums  # (depth, value, point): of v * P, over the leaves seen so far in the subtree


cdef class TreeShap:
    """`values` is (nodes, values), and is read at the leaves."""

    cdef readonly double[::1] leaf_shares  # of the root's weight; 0 at a split
    cdef Branch* branches
    cdef bytearray branch_memory
    cdef const double[:, ::1] values
    cdef uint8_t[:, ::1] is_nonzero  # for some leaf below a node; most classes are absent from most
    cdef double[::1] points, weights
    cdef Py_ssize_t n_nodes, n_values, n_points, n_depths

    def __init__(self, tree, values, quadrature):
        """quadrature(n) gives n points in (0, 1) and their weights."""
        self.values, self.n_values = values, values.shape[1]
        self.n_nodes, self.n_depths = tree.node_count, tree.max_depth + 1
        self.branch_memory = bytearray(self.n_nodes * sizeof(Branch))
        self.branches = <Branch*><char*>self.branch_memory
        self.describe_branches(tree)
        self.n_points = self.find_earlier_branches(tree.n_features) // 2 + 1
        self.points, self.weights = quadrature(self.n_points)

        cdef const int32_t[::1] right = tree.children_right
        cdef Py_ssize_t node, k
        self.is_nonzero = np.not_equal(values, 0).view(np.uint8)
        for node in reversed(range(self.n_nodes)):
            if right[node] != NO_CHILD:
                for k in range(self.n_values):
                    self.is_nonzero[node, k] = (
                        self.is_nonzero[node + 1, k] | self.is_nonzero[right[node], k]
                    )

    cdef int describe_branches(self, tree) except -1:
        cdef const int32_t[::1] right = tree.children_right, feature = tree.feature
        cdef const double[::1] weight = tree.weighted_n_node_samples
        cdef Py_ssize_t node, child, n_splits = 0
        cdef Branch* branch
        self.leaf_shares = np.ones(self.n_nodes)
        for node in range(self.n_nodes):
            self.branches[node].is_leaf = right[node] == NO_CHILD
            if right[node] == NO_CHILD:
                continue
            for child in (node + 1, right[node]):
                branch = &self.branches[child]
                branch.depth, branch.feature = self.branches[node].depth + 1, feature[node]
                branch.split, branch.is_left = n_splits, child == node + 1
                branch.share = weight[child] / (weight[node + 1] + weight[right[node]])
                self.leaf_shares[child] = self.leaf_shares[node] * branch.share
            self.leaf_shares[node] = 0
            n_splits += 1
        return 0

    cdef Py_ssize_t find_earlier_branches(self, Py_ssize_t n_features) except -1:
        """Returns the degree of the integrands: one less than the most features on a path."""
        cdef int32_t[::1] last_depth = np.zeros(n_features, np.int32)
        cdef int32_t[::1] path = np.zeros(self.n_depths, np.int32)
        cdef Py_ssize_t node, top = 0, n_asked = 0, most_asked = 1
        cdef Branch* branch
        cdef Branch* earlier
        self.branches[0].share = self.branches[0].z_before = 1
        for node in range(1, self.n_nodes):
            while top >= self.branches[node].depth:
                branch = &self.branches[path[top]]
                last_depth[branch.feature] = branch.earlier_depth
                n_asked -= branch.earlier_depth == 0
                top -= 1
            top += 1
            path[top], branch = node, &self.branches[node]
            branch.earlier_depth = last_depth[branch.feature]
            last_depth[branch.feature] = top
            earlier = &self.branches[path[branch.earlier_depth]]
            branch.z_before = earlier.z_before * earlier.share
            n_asked += branch.earlier_depth == 0
            most_asked = max(most_asked, n_asked)
        return most_asked - 1

    def add(self, const uint8_t[:, ::1] goes_left, double[:, :, :] totals):
        """Add to (rows, features, values) `totals` those of rows that turn as `goes_left` says."""
        cdef Py_ssize_t n_rows = len(totals), start = 0, node, top
        cdef Py_ssize_t per_lane = self.n_depths * (1 + self.n_points * (1 + self.n_values))
        cdef Py_ssize_t n_lanes = max(1, min(MOST_LANES, n_rows, SCRATCH_DOUBLES // per_lane))
        cdef double[::1] scratch = np.empty(per_lane * n_lanes)
        cdef int32_t[::1] nodes = np.zeros(self.n_depths, np.int32)
        cdef Path path
        path.nodes, path.passes = &nodes[0], &scratch[0]
        path.products = path.passes + self.n_depths * n_lanes
        path.sums = path.products + self.n_depths * self.n_points * n_lanes
        scratch[: (self.n_depths + self.n_points) * n_lanes] = 1  # o and P start at 1 at the root
        with nogil:
            while start < n_rows:
                path.n_lanes = min(n_lanes, n_rows - start)
                self.clear_sums(&path, 0)
                top = 0
                for node in range(1, self.n_nodes + 1):
                    while top >= (self.branches[node].depth if node < self.n_nodes else 1):
                        self.ascend(&path, path.nodes[top], totals, start)
                        top -= 1
                    if node < self.n_nodes:
                        top += 1
                        path.nodes[top] = node
                        self.descend(&path, node, &goes_left[self.branches[node].split, start])
                start += path.n_lanes

    cdef void descend(self, Path* path, Py_ssize_t node, const uint8_t* goes_left) noexcept nogil:
        """Update o and P by the branch that leads to a node."""
        cdef const Branch* branch = &self.branches[node]
        cdef Py_ssize_t n = path.n_lanes, point, lane
        cdef const double* passed = path.passes + branch.earlier_depth * n
        cdef double* passes = path.passes + branch.depth * n
        cdef double* product = path.products + branch.depth * self.n_points * n
        cdef const double* above = product - self.n_points * n
        cdef uint8_t is_left = branch.is_left
        cdef double share = branch.share, t, z_term, if_passes, if_fails
        cdef double[MOST_LANES] fails, if_failed
        for lane in range(n):
            passes[lane] = passed[lane] * (goes_left[lane] == is_left)
            fails[lane] = passed[lane] - passes[lane]
            if_failed[lane] = (1 - passed[lane]) * share
        # The feature's new f over its old one, for a row that passes, fails here, or failed above.
        for point in range(self.n_points):
            t = self.points[point]
            z_term = branch.z_before * (1 - t)
            if_passes = (z_term * share + t) / (z_term + t)
            if_fails = z_term * share / (z_term + t)
            for lane in range(n):
                product[lane] = above[lane] * (
                    passes[lane] * if_passes + fails[lane] * if_fails + if_failed[lane]
                )
            product += n
            above += n
        if not branch.is_leaf:
            self.clear_sums(path, node)

    cdef void clear_sums(self, Path* path, Py_ssize_t node) noexcept nogil:
        cdef Py_ssize_t k, size = self.n_points * path.n_lanes
        cdef double* sums = path.sums + self.branches[node].depth * self.n_values * size
        for k in range(self.n_values):
            if self.is_nonzero[node, k]:
                memset(sums + k * size, 0, size * sizeof(double))

    cdef void ascend(
        self, Path* path, Py_ssize_t node, double[:, :, :] totals, Py_ssize_t start
    ) noexcept nogil:
        """Credit a finished subtree to its branch's feature, and add its sums to its parent's."""
        cdef const Branch* branch = &self.branches[node]
        cdef Py_ssize_t n = path.n_lanes, size = self.n_points * n, k, point, lane
        cdef const double* passed = path.passes + branch.earlier_depth * n
        cdef const double* passes = path.passes + branch.depth * n
        cdef const double* sums
        cdef double* above
        cdef double z_before = branch.z_before, z = z_before * branch.share
        cdef double scale, t, before, if_passes, if_fails
        cdef double[MOST_LANES] when_passing, when_failing
        for k in range(self.n_values):
            if not self.is_nonzero[node, k]:
                continue
            above = path.sums + ((branch.depth - 1) * self.n_values + k) * size
            if branch.is_leaf:
                sums, scale = path.products + branch.depth * size, self.values[node, k]
            else:
                sums, scale = above + self.n_values * size, 1
            memset(when_passing, 0, n * sizeof(double))
            memset(when_failing, 0, n * sizeof(double))
            # With o = 0, (o - z) / f is -1 / (1 - t) for any z, so a row that failed above adds 0.
            for point in range(self.n_points):
                t = self.points[point]
                before = (1 - z_before) / (z_before * (1 - t) + t)
                if_passes = self.weights[point] * ((1 - z) / (z * (1 - t) + t) - before)
                if_fails = self.weights[point] * (-1 / (1 - t) - before)
                for lane in range(n):
                    when_passing[lane] += sums[lane] * if_passes
                    when_failing[lane] += sums[lane] * if_fails
                    above[lane] += sums[lane] * scale
                sums += n
                above += n
            for lane in range(n):
                totals[start + lane, branch.feature, k] += scale * (
                    passes[lane] * when_passing[lane]
                    + (passed[lane] - passes[lane]) * when_failing[lane]
                )
