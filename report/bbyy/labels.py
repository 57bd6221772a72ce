"""How figures and tables name the backgrounds with two photons."""

from ..colours import BLUE, GREY, PURPLE

#: A background without a colour takes any that is free.
BACKGROUNDS: dict[str, tuple[str, str | None]] = {
    "yy": ("γγ + jets", BLUE),
    "yj": ("γ + jets", "#ffa90e"),
    "bbjj": (r"$b\bar{b}jj$", "#94a4a2"),
    "ttyy": (r"$t\bar{t}\gamma\gamma$", "#92dadd"),
    "tty": (r"$t\bar{t}\gamma$", "#b9ac70"),
    "tt_ee": (r"$t\bar{t}$", None),
    "tth_yy": (r"$t\bar{t}h$", PURPLE),
    "zh_yy": ("Zh", GREY),
    "ggh_yy": ("gg → h", "#a96b59"),
    "bbh_yy": (r"$b\bar{b}h$", "#7fc97f"),
}
