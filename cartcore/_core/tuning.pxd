# The engine's tuning constants. They decide how long a fit takes, never which split wins.
#
# A figure in brackets is how many times as long a fit took with the constant at another value, or
# with its path off. That was measured on two cores, on tables that suit the path.

cpdef enum:
    # Threads. A unit of work is about one value read once.
    MIN_SHARED_WORK = 1 << 18  # less is done before a second thread wakes [1.26 at 0]
    SUBTREES_PER_THREAD = 4  # nodes are split singly until each thread has this many [1.13 at 1]
    WORK_PER_CLOCK_READING = 1 << 14  # which tells when to look for Ctrl-C [1.33 at 0]

    # Preparing a dataset.
    MIN_BINNED_ROWS = 1000  # of a single fit [1.35 at 0]
    MIN_FOREST_FITS = 8  # so many that draw features are a forest
    MIN_BINNED_FOREST_ROWS = 64  # [1.12 at 1,000]
    CELLS_PER_STORED_VALUE = 10  # a sparse matrix with no more is fitted as a dense one [1.27 off]
    ROWS_PER_SAMPLED_ROW = 16  # for drawing the bins of a single fit [1.22 at 1]
    BIN_SAMPLE_ROWS = 8192  # at most [1.13 with no limit]
    FREQUENT_VALUE = 48  # a value that fills one in this many rows gets its own bin [3.5 off]
    FINER_ENDS = 16  # one in this many rows, at each end of a feature, gets finer bins [1.12 off]
    BINNING_BLOCK = 128  # rows whose features are all binned while in cache [1.10 at 16]
    MIN_READS_TO_RANK = 16  # of each value, by fits that draw features
    MAX_RANKED_ROWS = 1 << 19  # limits their memory
    ROWS_PER_BINNED_FEATURE = 1000  # drawing its bins costs about as much as reading these rows
    FEATURES_PER_DRAW_IF_WIDE = 32  # with more, no node does work for those that it does not draw
    MAX_MERGED_FEATURES = 32  # wider rows hardly ever repeat [1.43 off]
    MERGE_SAMPLE_ROWS = 2048  # at most, to show whether enough rows repeat [1.02 with no limit]

    # Limits on memory, which gain no time.
    MIN_SORTED_MAPPED_ROWS = 1 << 16  # of a mapped file, a thread may always presort this many
    MAX_BLOCK_CELL_BYTES = 1 << 23  # of the blocks that threads sum at one time
    MAX_BATCH_ROWS = 1 << 22  # of candidate bins, gathered at once

    # Caches. A node whose rows lie far apart in a large store is given one of its own.
    CACHED_BIN_BYTES = 1 << 21  # such a store has more bins, if the node is screened [1.72 off]
    SCREENED_ROWS_APART = 3  # [1.14 at 1]
    MIN_DEPTHS_TO_RENUMBER = 3  # that may yet be grown below it [1.01 at 0]
    CACHED_ROWS = 8192  # or more rows, if the node is searched by its rows [1.11 off]
    SORTED_ROWS_APART = 8  # [1.05 at 1]
    CACHED_SORT_BITS = 14  # sorting more than 2**this rows takes longer per row [1.18 off]
    PREFETCH_ROWS = 48  # about one trip to memory ahead [1.03 off]
    STORED_VALUES_APART = 16  # a wide sparse node lists its own, if that spares so many reads
    READ_BLOCK = 1024  # rows whose features are all read while they are in cache [1.04 at 32]

    # Histograms.
    CELLS_PER_ROOT_OF_ROWS = 4  # of a feature with sliced bins [up to 1.10 at 2; 3 or more off]
    CACHED_CELL_BYTES = 1 << 19  # of the features in one pass: half a core's second cache
    MIN_ROWS_TO_SUBTRACT = 128  # a smaller node's children sum their own numbers [1.12 off]
    STAGED_ROWS = 512  # made ready at once, then added to a few features at a time [1.05 at 32]
    FEATURES_PER_PASS = 64  # over a block of rows; their cells stay in cache [1.07 at 4]
    FEATURES_PER_TILE = 4  # updated together. At most 4: see tiles.pxd [1.17 at 1]
    BLOCK_ROWS = 1 << 15  # summed apart, then added up in order [1.18 at 1,024]
    FLOAT_BLOCK_ROWS = 1 << 13  # fewer, since a long sum of floats drifts [1.10 at 1,024]

    # Searching a node by its rows.
    MAX_UNSORTED_BINS = 64  # a feature with no more values is not presorted... [1.15 at 0]
    MAX_ROWS_TO_PRESORT_ALL = 128  # ...until so few rows are left [1.2 off]
    CELLS_PER_COUNTED_ROW = 6  # a feature is counted if it needs no more cells a row [1.74 off]
    FEATURES_PER_DRAW_TO_PRESORT = 3  # with so many to each one drawn, sort on demand [1.55 at 1]
    MIN_FEATURES_TO_BOUND = 3  # presorted; with fewer, a first look saves no scan [1.63 off]
    MIN_ROWS_TO_SKIP_CHECKS = 16  # for a first look to choose its cheapest way [1.10 off]
    FEW_VALUES = 20  # are sorted by counting the smaller ones. At most 32 [1.04 at 2]
    FEW_KEYS = 64  # the same for integers [1.20 off]
    FEW_LEVELS = 5  # in a node, are listed by a pass for each, and not sorted [1.14 off]
    MIN_BOUNDED_ROWS = 96  # a run this long is worth bounds, if a cut is dear to score [2.4 off]
    MIN_BOUNDED_LINEAR_ROWS = 16  # if it takes a least-squares fit [6.9 off]
    ROWS_PER_BOUND = 8  # fewer are scored one by one [1.05 at 2]
    TABULATED_WEIGHTS = 1 << 14  # 1 / w and w log w are kept for whole weights below [1.09 off]

    # Small subtrees have a grower of their own. At most 65,535 rows.
    MAX_SMALL_ROWS = 2048  # [1.02 at 512; 1.09 at 32,768]
    MAX_SMALL_RANDOM_ROWS = 8192  # under random cuts [1.05 at 512]
    MAX_SMALL_PRESORTED_FEATURES = 20  # with more, presorted rows are quicker [1.08 at 28]
    MAX_SMALL_VALUES = 1 << 22  # limits its memory

    # The choice between the screen and the rows, in tenths of a nanosecond.
    TIME_TO_COUNT = 5  # per row and feature [1.04 at 0]
    TIME_TO_SCAN = 16  # with the partition of its presorted indices [1.04 at 0]
    TIME_TO_SORT = 40  # [1.04 at 0]
    TIME_TO_BUILD_HISTOGRAM = 4  # [1.01 at 0]
    TIME_TO_SLICE = 20  # per value, as profiled
    TIME_OF_A_CELL = 10  # per bin and sum [2.1 at 0]
    BIN_OVERHEAD_CELLS = 8  # what else a bin costs, in cells [1.08 at 0]
    TIME_OF_A_SCREENED_FEATURE = 2400  # [1.02 at 0]
    TIME_OF_A_CANDIDATE_ROW = 200  # gathered, sorted and scanned [0.81 at 0, on weak signal]
