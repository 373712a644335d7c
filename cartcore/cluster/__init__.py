"""Growth on rows that stay where they are: on Dask workers, or in a file larger than memory.

The ordinary engine splits the large nodes in the calling process (growth), and asks for what it
needs of their rows (rows). Many nodes' questions share a round trip (rounds). Pure tasks (tasks)
answer them on each group of partitions (shards), on Dask's workers or on threads (runners).
pairing, loading, encoding and predicting read Dask collections.

A forest's trees each grow on one worker. Its X is loaded (spread) and encoded where it lies
(blocks). As memory allows (room), forest_rows gives each worker the whole table (copies), or each
tree only its own rows (samples).
"""
