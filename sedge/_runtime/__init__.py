"""How work runs: instruction sets, threads, tiles, memory and Dask."""
