"""Turns the tree of a version 1 file into that of version 2.

Version 1 held each private object of its day as {"record": its tag, "fields": its attributes}.
"""

from typing import Any

Tree = dict[str, Any]


def migrated(node: Any) -> Any:
    match node:
        case {"record": tag, "fields": fields}:
            fields = migrated({"dict": fields})
            if tag[0].isupper():
                return {"$model": tag, **_model(tag, fields)}
            return {**_ADDED.get(tag, {}), **fields}
        case {"dict": items}:
            return {key: migrated(item) for key, item in items.items()}
        case {"tuple": items} | {"objects": items} | {"array": items}:
            return {f"${next(iter(node))}": migrated(items)}
        case list():
            return [migrated(item) for item in node]
    return node


# The fields that version 2 added, by the tag of the record that lacked them.
_ADDED: dict[str, Tree] = {
    "scatter": {"survey": None, "row_squares": 0.0},
    "eigenvalues": {"samples": 0.0},
    "spectrum": {"dead": {"$tuple": []}, "cliff": 0},
    "whitening": {"basis": None, "centre": None, "centre_low": None},
}


def _model(kind: str, fields: Tree) -> Tree:
    if kind == "KLExpansion":
        return {"fitted": {**fields, "labels": None}}
    if kind == "Moments":
        params, stream = {"axis": fields["axis"]}, fields["stream"]
        fitted = stream and _fitted(params, _layout(stream["layout"]), _tally(stream), None)
        return {"parameters": params, "fitted": fitted}
    if "state" not in fields:  # a covariance function
        return {"parameters": fields}
    params, state = _parameters(fields["params"]), fields["state"]
    learned = {
        "PatchWhitener": _patches,
        "BlockKLT": _blocks,
        "TwoDPCA": _twod,
        "KernelTwoDPCA": _kernel,
        "Recognizer": _gallery,
    }
    fitted = learned.get(kind, _table)(state)
    if fitted is not None:
        known = {name: value for name, value in fitted["parameters"].items() if name in params}
        fitted["parameters"] = {**params, **known}
    return {"parameters": params, "output": fields["output"], "fitted": fitted}


def _parameters(params: Tree) -> Tree:
    recipe = params.get("reducer")
    if recipe is None:
        return params
    return {
        **params,
        "reducer": {"$model": recipe["kind"], "parameters": _parameters(recipe["params"])},
    }


def _fitted(params: Tree, layout: Tree | None, summary: Any, solution: Any) -> Tree | None:
    return layout and {
        "parameters": params,
        "layout": layout,
        "summary": summary,
        "solution": solution,
    }


def _layout(old: Tree, channels_first: bool = False) -> Tree:
    if "channels" in old:
        shape, ndim = {"$tuple": [old["channels"]]}, 2 + old["coloured"]
        old = {"sample_shape": shape, "ndim": ndim, "eight_bit": old["eight_bit"]}
    new = {"axis": None, "labels": None, "named": False, **old, "channels_first": channels_first}
    new["scale"] = "8-bit" if new.pop("eight_bit") else "other"
    return new


def _tally(stream: Tree) -> Tree:
    return {"scatter": stream["folded"]}


def _arguments(task: Tree, form: str) -> Tree:
    """The public arguments that gave this task. Each model keeps those that it has."""
    rule = task["rule"]
    return {
        **task,
        **rule,
        "eps_mode": "floor" if rule["eps_floor"] else "add",
        "method": form + "-cor" * task["standardize"],
        "whiten": form == "pca",
        "random_state": task["seed"],
        "random_projection": task["projection"],
    }


def _table(state: Tree) -> Tree | None:
    settings, stream = state["settings"], state["stream"]
    params = {**settings, **_arguments(settings["task"], settings["form"])}
    # Some solvers leave a solution but no moments, and no batch can be added to that.
    summary = None if state["solution"] and not stream["folded"] else _tally(stream)
    return _fitted(params, _layout(stream["layout"]), summary, state["solution"])


def _patches(state: Tree) -> Tree | None:
    settings, sampling = state["settings"], state["settings"]["sampling"]
    params = {**settings, **sampling, **_arguments(settings["task"], settings["form"])}
    summary = {name: state[name] for name in ("scatter", "pixels", "contrast_eps", "batches")}
    layout = state["layout"] and _layout(state["layout"])
    return _fitted({**params, "patch_size": sampling["size"]}, layout, summary, state["solution"])


def _blocks(state: Tree) -> Tree | None:
    params = {**state, **state["task"]["rule"], "block_size": state["size"]}
    layout = state["layout"] and _layout(state["layout"])
    return _fitted(params, layout, state["scatter"], state["solution"])


def _stack_layout(old: Tree) -> Tree:
    return _layout(old["table"], old["channels_first"])


def _twod(state: Tree) -> Tree | None:
    settings, moments, bases = state["settings"], state["moments"], state["bases"]
    counts = [settings["rules"][side]["n_components"] for side in ("left", "right")]
    params = {
        **settings,
        "n_components": {"$tuple": counts} if settings["side"] == "both" else counts[0],
    }
    neither = {"left": None, "right": None}
    layout = _stack_layout(moments["layout"])
    summary = {"layout": layout, "pixels": moments["pixels"], "sides": neither | moments["sides"]}
    bases = bases and {**bases, "sides": neither | bases["sides"]}
    return _fitted(params, layout, summary, bases)


def _kernel(state: Tree) -> Tree | None:
    params, layout = {"flatten": state.pop("flatten")}, _stack_layout(state.pop("layout"))
    return _fitted(params, layout, None, state)


def _gallery(state: Tree) -> Tree | None:
    params = {name: state.pop(name) for name in ("metric", "n_neighbors")}
    shape = state.pop("sample_shape")
    layout = {"sample_shape": shape, "ndim": len(shape["$tuple"]) + 1, "eight_bit": False}
    return _fitted(params, _layout(layout), None, state)
