"""Plugins that are built in this process."""

from snowbridge_py.plan.loading import load_config


def steps_of(built):
    return [built[step.transform] for step in built.plan.all_steps]


def target_of(built):
    return built[built.plan.routes[0].target]


def first_step(path):
    return steps_of(load_config(str(path), {}))[0]
