"""A settings class as described, range-checked ROS parameters."""

from collections.abc import Callable, Collection
from dataclasses import Field
from typing import Any, Generic

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from featmatch_ros.errors import InputError
from featmatch_ros.ros.base.internals import parameter_overrides
from featmatch_ros.settings import S, checked, option_specs, unknown_name

ROS_OWN = ("use_sim_time", "qos_overrides.", "start_type_description_service")


def _descriptor(spec: Field[Any]) -> ParameterDescriptor:
    # Dynamic typing lets 1 stand for 1.0; `checked` still refuses a wrong type.
    descriptor = ParameterDescriptor(description=spec.metadata["text"], dynamic_typing=True)
    constraints = []
    if choices := spec.metadata["choices"]:
        constraints.append(f"One of {', '.join(choices)}.")
    if not spec.metadata["live"]:
        constraints.append("Changes only while unconfigured.")
    descriptor.additional_constraints = " ".join(constraints)
    if between := spec.metadata["between"]:
        if isinstance(spec.default, float):
            descriptor.floating_point_range = [
                FloatingPointRange(from_value=float(between[0]), to_value=float(between[1]))
            ]
        else:
            descriptor.integer_range = [IntegerRange(from_value=between[0], to_value=between[1], step=1)]
    return descriptor


class Parameters(Generic[S]):
    """Declares a settings class's fields on a node, and checks every change.

    A bad value at start-up does not end the node: configure fails until it has been mended.
    Any thread may read `current`, which is replaced whole. The rest is for the executor's.
    """

    def __init__(self, node: Node, kind: Callable[..., S]) -> None:
        self.current: S = kind()
        self._kind = kind
        self._frozen = False
        self._specs = option_specs(type(self.current))
        self._values: dict[str, Any] = {}
        self._problems: dict[str, str] = {}
        for name, spec in self._specs.items():
            default = [""] if isinstance(spec.default, tuple) else spec.default  # [] would have no type
            node.declare_parameter(name, default, _descriptor(spec), ignore_override=True)
        node.add_on_set_parameters_callback(self._on_set)
        self._log = node.get_logger()
        overrides = parameter_overrides(node)
        self.taken = overrides.keys() & self._specs.keys()  # of the names that were given at start-up
        self._unknown = [name for name in overrides if name not in self._specs]
        for name, given in overrides.items():
            if name in self._specs and given.value is not None:
                try:
                    node.set_parameters([Parameter(name, value=self._checked(name, given.value))])
                except InputError as error:
                    self._problems[name] = str(error)

    def warn_of_unknown(self, taken: Collection[str]) -> None:
        """Log the names that were given at start-up, and that no node of the process has taken."""
        for name in self._unknown:
            if name not in taken and not name.startswith(ROS_OWN):
                self._log.warning(unknown_name("parameter", name, self._specs) + ". It is ignored")

    def _checked(self, name: str, value: Any) -> Any:
        if name not in self._specs:
            raise InputError(unknown_name("parameter", name, self._specs))
        value = checked(self._specs[name], value)
        if isinstance(value, tuple):
            return list(value) or [""]
        return value

    def _on_set(self, parameters: list[Parameter]) -> SetParametersResult:
        try:
            changes = {
                p.name: self._checked(p.name, p.value) for p in parameters if not p.name.startswith(ROS_OWN)
            }
            if self._frozen:
                changed = self._kind(**self._values | changes)
                for name in changes:
                    differs = getattr(changed, name) != getattr(self.current, name)
                    if differs and not self._specs[name].metadata["live"]:
                        raise InputError(
                            f"{name} changes only while the node is unconfigured; clean up first"
                        )
                self.current = changed
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self._values |= changes
        self._problems = {name: text for name, text in self._problems.items() if name not in changes}
        return SetParametersResult(successful=True)

    def freeze(self) -> S:
        """Check the values as a whole. Until `thaw`, only live ones may change."""
        if self._problems:
            raise InputError("; ".join(self._problems.values()))
        self.current = self._kind(**self._values)
        self._frozen = True
        return self.current

    def thaw(self) -> None:
        """Let every value change again."""
        self._frozen = False
