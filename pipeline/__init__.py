"""Entity language models, fairly compared: a reproduction of Kunz and Hardmeier (2019)."""
