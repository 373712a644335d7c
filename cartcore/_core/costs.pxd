# The engine's main tuning constants. They decide how long a fit takes, never which split wins.

cpdef enum:
    # Threads. A unit of work is about one value read once.
    MIN_THREADED_WORK = 1 << 18  # a smaller fit is done before a second thread has started
    MIN_SHARED_WORK = 1 << 18  # a smaller loop is done before a second thread has woken
    PARTS_PER_THREAD = 2  # of a shared loop, so that a late thread still finds one
    SUBTREES_PER_THREAD = 4  # nodes are split one by one until each thread has this many
    MIN_NODES_TO_FLATTEN_APART = 1024  # a subtree this large is written out by any thread
    WORK_PER_CLOCK_READING = 1 << 14  # which tells whether it is time to look for Ctrl-C
    ROWS_PER_PREDICTION_BLOCK = 1 << 16

    # Preparing a dataset.
    MIN_BINNED_ROWS = 1000  # of a single fit; with fewer, drawing the bins costs more than it saves
    MIN_BINNED_FOREST_ROWS = 64
    CELLS_PER_STORED_VALUE = 10  # a sparse matrix with no more is quicker to fit as a dense one...
    MIN_ROWS_TO_MAKE_DENSE = 1000  # ...if it is long enough for bins
    ROWS_PER_SAMPLED_ROW = 16  # for drawing the bins of a single fit
    BIN_SAMPLE_ROWS = 8192  # at most
    ROWS_PER_BIN = 128  # a small table gets fewer bins, down to MIN_BINS
    MIN_BINS = 64
    FREQUENT_VALUE = 48  # a value that fills one in this many rows gets a bin to itself
    BINNING_BLOCK = 128  # rows whose features are all binned while they are in cache
    MIN_FITS_TO_RANK = 8  # with this many fits that draw features, ranking every column pays
    MAX_MERGED_FEATURES = 32  # wider rows hardly ever repeat
    MERGE_SAMPLE_ROWS = 2048  # show whether enough rows repeat
    MIN_SORTED_MAPPED_ROWS = 1 << 16  # of a mapped file, a thread may always presort this many

    # Caches.
    PREFETCH_ROWS = 48  # about one trip to memory ahead
    CACHED_ROWS = 8192  # the targets of this many rows stay in cache, wherever they lie
    CACHED_BIN_BYTES = 1 << 21
    MIN_RENUMBERED_ROWS = 256
    MIN_DEPTHS_TO_RENUMBER = 3  # that may yet be grown below a screened node
    SCREENED_ROWS_APART = 3  # a node whose rows lie this far apart in their store gets its own
    SORTED_ROWS_APART = 8  # the same for a node that is searched by its rows
    CACHED_SORT_BITS = 14  # sorting 2**this rows stays in cache; more take longer per row
    READ_BLOCK = 1024  # rows whose features are all read while they are in cache

    # Histograms.
    STAGED_ROWS = 512  # made ready at once, then added to a few features at a time
    FEATURES_PER_PASS = 64  # over a block of rows; their cells stay in cache
    FEATURES_PER_TILE = 4  # updated together, so that their waits overlap. At most 4: see tiles.pxd
    INTEGER_BLOCK_ROWS = 1 << 15  # summed apart, then added to the histogram in order
    FLOAT_BLOCK_ROWS = 1 << 13  # fewer, since a long sum of floats drifts
    MAX_BLOCK_CELL_BYTES = 1 << 23  # of the blocks that threads sum at one time
    TALLY_BLOCK_ROWS = 1 << 15
    MIN_ROWS_TO_SUBTRACT = 64  # a smaller node sums its own rows
    BINS_PER_WIDE_BIN = 16  # for a first look at a feature, where there are many classes
    MIN_BINS_TO_WIDEN = 64
    MAX_REFINEMENTS = 3  # of the candidate bins of remote rows
    MIN_BATCH_ROWS = 1 << 17  # of candidate bins, gathered at once
    MAX_BATCH_ROWS = 1 << 22

    # Searching a node by its rows.
    MAX_UNSORTED_BINS = 64  # a feature with no more values than this is not presorted...
    MAX_ROWS_TO_PRESORT_ALL = 128  # ...until so few rows are left that counting has no advantage
    CELLS_PER_COUNTED_ROW = 6  # a feature is counted if it needs at most this many cells per row
    CELLS_PER_ROW_OF_A_RANDOM_CUT = 2  # the same, where counting saves no sort
    FEATURES_PER_DRAW_TO_PRESORT = 6  # with more features to each one drawn, sort at every node
    RANKED_FEATURES_PER_DRAW_TO_PRESORT = 3
    MIN_ROWS_TO_PRESORT_DRAWS = 32
    ROWS_PER_COMPARISON = 6  # that are compared at once, to see whether a drawn feature varies
    MAX_TINY_ROWS = 6  # a tiny node sorts its features one by one, and stops at a perfect one
    FEATURES_PER_TINY_ROW = 5
    MIN_FEATURES_TO_BOUND = 3  # presorted; with fewer, a first look saves no scan
    MIN_ROWS_TO_SKIP_CHECKS = 16  # for a first look to be worth choosing the cheapest way
    PREFETCHED_NODE_ROWS = 24  # a node this small fetches its rows of X, to read thresholds from
    FEW_VALUES = 20  # up to here, counting the smaller ones beats a radix sort. At most 32
    FEW_KEYS = 64  # the same for integers
    MIN_BOUNDED_ROWS = 96  # a run this long is worth upper bounds, if a cut is dear to score
    MIN_BOUNDED_VECTOR_ROWS = 512  # if it is cheaper
    MIN_BOUNDED_LINEAR_ROWS = 16  # if it takes a least-squares fit
    ROWS_PER_BOUND = 8  # fewer are scored one by one
    LINEAR_ROWS_PER_BOUND = 4
    TABULATED_WEIGHTS = 1 << 14  # 1 / w and w log w are kept for whole weights below this

    # The choice between the screen and the rows, in tenths of a nanosecond.
    TIME_TO_COUNT = 5  # per row and feature
    TIME_TO_SCAN = 16  # with the partition of its presorted indices
    TIME_TO_SORT = 40
    TIME_TO_BUILD_HISTOGRAM = 4
    TIME_OF_A_CELL = 10  # per bin and sum, with BIN_OVERHEAD_CELLS more
    BIN_OVERHEAD_CELLS = 8
    TIME_OF_A_SCREENED_FEATURE = 2400
    TIME_OF_A_CANDIDATE_ROW = 200  # gathered, sorted and scanned
