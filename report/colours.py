"""The colours of all figures, from Petroff's colour-blind-safe sequences, arXiv:2107.02270."""

RED, BLUE, ORANGE, PURPLE, GREY = "#bd1f01", "#3f90da", "#e76300", "#832db6", "#717581"
