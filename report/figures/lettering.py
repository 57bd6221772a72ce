"""Typesets and measures each text once, where matplotlib would do so again for every file."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.backends.backend_pdf import RendererPdf
from matplotlib.font_manager import FontManager, FontProperties
from matplotlib.mathtext import MathTextParser

#: Each slow method, and what its result depends on besides its arguments and the style.
_METHODS: tuple[tuple[type, str, Callable[[Any], Hashable]], ...] = (
    (MathTextParser, "parse", lambda parser: tuple(vars(parser).values())),
    (RendererAgg, "get_text_width_height_descent", lambda renderer: renderer.dpi),
    (RendererPdf, "get_text_width_height_descent", lambda renderer: None),
    (FontManager, "findfont", lambda manager: len(manager.ttflist)),
)
_MAX_KEPT = 20_000
_KEPT: dict[Hashable, Any] = {}


def _frozen(argument: Any) -> Hashable:
    """A font's properties can change, so a key holds them as they are now."""
    if not isinstance(argument, FontProperties):
        return argument
    return tuple(tuple(v) if isinstance(v, list) else v for v in vars(argument).values())


def _remembering(
    method: Callable[..., Any], state_of: Callable[[Any], Hashable], place: Hashable
) -> Callable[..., Any]:
    def remembered(owner: Any, *arguments: Any, **options: Any) -> Any:
        given = map(_frozen, (*arguments, *options.values()))
        key = place, state_of(owner), *options, *given
        if key not in _KEPT:
            _KEPT[key] = method(owner, *arguments, **options)
        return _KEPT[key]

    return remembered


@contextmanager
def shared_lettering(style: str) -> Iterator[None]:
    """Inside it, all figures share their texts. `style` names matplotlib's settings there."""
    if len(_KEPT) > _MAX_KEPT:
        _KEPT.clear()
    with ExitStack() as undo:
        for kind, name, state_of in _METHODS:
            method = getattr(kind, name)
            undo.callback(setattr, kind, name, method)
            setattr(kind, name, _remembering(method, state_of, (style, kind)))
        yield
