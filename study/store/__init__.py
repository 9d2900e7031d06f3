"""The folders of runs and experiments: their files, and their readers. It needs no model."""
