"""All that needs PyTorch. Only ``fit`` and the export of the graphs import it."""
