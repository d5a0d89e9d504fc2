"""Model-written summaries: what is asked, of whom, and whether the answer will do. It knows no history or store."""
