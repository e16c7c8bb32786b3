"""Tool calls as other software records them: the one reader of `recov fit` and `recov import`."""
