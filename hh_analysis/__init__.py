"""A search for Higgs pairs in bb̄WW* → 2b + 2ℓ + MET."""
