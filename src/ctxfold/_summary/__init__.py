"""Model-written summaries: what is asked, of whom, and whether the answer will do. No history or store is here."""
