"""The compiled minimisers behind mT2, Higgsness and Topness."""
