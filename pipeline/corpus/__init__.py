"""Annotated corpora: finding and fetching their files, reading them, and storing them as tables.

`fetch.py` turns a source into a list of files, and `readers/` turns each file into documents.
`collect.py` counts those, `splits.py` divides them into train, dev and test, and `parse.py` writes
them to the Parquet tables of `tables.py`. Nothing here imports torch.
"""
