"""The interface of a backbone, and the parts that backbones share."""
