"""All that knows of Dask, which is optional and imported only when used."""
