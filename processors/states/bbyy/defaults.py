"""The numbers and names that the preset bbyy starts from. This module is light to import."""

#: The backgrounds without a Higgs boson, which are smooth in the photons' mass.
CONTINUUM = ("yy", "ttyy", "yj", "bbjj", "tty", "tt_ee")
#: The relative uncertainties of the others, which peak under the signal. Gluon fusion with heavy
#: flavour has never been measured.
SINGLE_HIGGS_UNCERTAINTIES = {"bbh_yy": 0.25, "ggh_yy": 1.0, "tth_yy": 0.1, "zh_yy": 0.1}
#: Their factors in training. Only a fifth of the continuum lies under the peak, where all of these
#: do. Gluon fusion counts more still, for its uncertainty.
SINGLE_HIGGS_EMPHASIS = {"ggh_yy": 30.0, "tth_yy": 5.0, "zh_yy": 5.0}
#: What the presets with two leptons call the same productions. Their `bbh` is gluon fusion.
WITH_LEPTONS = {"ggh_yy": "bbh", "tth_yy": "tth", "zh_yy": "zh"}
