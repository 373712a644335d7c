"""What scikit-learn asks of an estimator, met without inheriting from it or importing it early."""

import inspect
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, Self

import numpy as np


class NotFittedError(ValueError, AttributeError):
    """The estimator was used before `fit`.

    If scikit-learn is loaded, its own class of this name is raised instead. Both are a ValueError
    and an AttributeError.
    """


class Estimator:
    """Parameters are the arguments of `__init__`, stored as given and checked by `fit`.

    All that `fit` learns is one immutable record in `_state`, which a refit replaces whole.
    """

    _state: Any = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, by name.

        Args:
            deep: Whether to add those of an inner estimator, as `outer__inner`.
        """
        params = {name: getattr(self, name) for name in _defaults(type(self).__init__)}
        for name, value in list(params.items()) if deep else ():
            if isinstance(value, Estimator):
                params |= {f"{name}__{key}": inner for key, inner in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change parameters for the next `fit`, and return the estimator.

        Args:
            params: New values, under the names that `get_params` gives.
        """
        known = _defaults(type(self).__init__)
        for key in params:
            if key.partition("__")[0] not in known:
                raise ValueError(
                    f"Invalid parameter {key!r} for estimator {type(self).__name__}. "
                    f"Valid parameters are: {sorted(known)}."
                )
        for key in sorted(params, key=lambda key: "__" in key):  # an estimator before its own
            name, _, inner = key.partition("__")
            if inner:
                getattr(self, name).set_params(**{inner: params[key]})
            else:
                setattr(self, name, params[key])
        return self

    def __repr__(self) -> str:
        with np.printoptions(threshold=10):
            shown = {name: repr(value) for name, value in self.get_params(deep=False).items()}
        defaults = _defaults(type(self).__init__)
        changed = (f"{name}={text}" for name, text in shown.items() if text != repr(defaults[name]))
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def _not_fitted(self) -> Exception:
        """The error to raise when a fitted model is needed."""
        error = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", NotFittedError)
        return error(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise self._not_fitted()

    def set_fit_request(self, **aliases: bool | str | None) -> Self:
        """Under scikit-learn's metadata routing, say what `fit` is to be given.

        Args:
            aliases: Such as `sample_weight=True`. False declines it, and a string asks for it under
                that name. `PrunedTreeCV` also takes `groups` in `fit`.
        """
        return self._request("fit", aliases)

    def set_score_request(self, **aliases: bool | str | None) -> Self:
        """Under scikit-learn's metadata routing, say whether `score` is to be given weights.

        Parameters are as in `set_fit_request`.
        """
        return self._request("score", aliases)

    def get_metadata_routing(self) -> Any:
        """The requests made so far, in the form that scikit-learn's routers read."""
        from sklearn.utils.metadata_routing import MetadataRequest

        routing = MetadataRequest(owner=type(self).__name__)
        made = getattr(self, "_metadata_request", None)
        for method, defaults in self._default_requests().items():
            for name, alias in (
                defaults | (getattr(made, method).requests if made else {})
            ).items():
                getattr(routing, method).add_request(param=name, alias=alias)
        return routing

    def _default_requests(self) -> dict[str, dict[str, bool | None]]:
        """The metadata that each method takes. None asks the user to say whether it is wanted."""
        return {"fit": {"sample_weight": None}, "score": {"sample_weight": None}}

    def _request(self, method: str, aliases: dict[str, bool | str | None]) -> Self:
        from sklearn.utils.metadata_routing import UNCHANGED

        routing, known = self.get_metadata_routing(), self._default_requests()[method]
        for name, alias in aliases.items():
            if name not in known:
                raise TypeError(
                    f"{type(self).__name__}.{method} takes {list(known)}, not {name!r}."
                )
            if alias != UNCHANGED:
                getattr(routing, method).add_request(param=name, alias=alias)
        self._metadata_request: Any = routing  # scikit-learn's clone carries this name over
        return self


@cache
def _defaults(init: Callable[..., None]) -> dict[str, Any]:
    _, *parameters = inspect.signature(init).parameters.values()
    return {p.name: p.default for p in parameters if p.kind is not p.VAR_KEYWORD}
