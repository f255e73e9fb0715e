"""The `Model` that users and tasks call: words, referents, continuations and samples."""
