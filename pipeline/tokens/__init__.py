"""Words to a model's tokens and back: whole words, trained pieces, or a pretrained model's own."""
