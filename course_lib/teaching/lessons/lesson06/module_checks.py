"""Build, load and run a learner's `nn.Module`, with an explanation for each way that can fail."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

import torch
from torch import Tensor, nn

from course_lib.teaching.checking import (
    CheckResult,
    assert_close,
    assert_returned,
    assert_true,
    assert_type,
    checker,
    raise_if_unattempted,
    reject_errors,
)
from course_lib.teaching.lessons.lesson06.components import components


def create_component_checker(
    name: str,
) -> Callable[[Callable[..., str]], Callable[..., CheckResult]]:
    """Like `checker`, and `components.<name>` is the answer for as long as it passes."""

    def wrap_test(test_answer: Callable[..., str]) -> Callable[..., CheckResult]:
        check_answer = checker(test_answer)

        @wraps(test_answer)
        def check_and_register_answer(answer: Any) -> CheckResult:
            components.answers.pop(name, None)
            with torch.random.fork_rng(devices=[]), torch.enable_grad():
                torch.default_generator.manual_seed(0)
                result = check_answer(answer)
            if result.status == "correct":
                components.answers[name] = answer
                result.message += f" The lesson now uses it as components.{name}."
            return result

        return check_and_register_answer

    return wrap_test


def create_module(module_class: Any, *args: Any) -> Any:
    """Instantiate the learner's class in evaluation mode. An attribute of `...` is unattempted."""
    is_module_class = isinstance(module_class, type) and issubclass(module_class, nn.Module)
    assert_true(is_module_class, "Pass the class itself, which must inherit from nn.Module.")
    assert_true(module_class.forward is not nn.Module.forward, "The class has no forward method.")
    with reject_errors(TypeError):
        inspect.signature(module_class).bind(*args)
    module = module_class(*args)
    raise_if_unattempted(vars(module))
    return module.eval()


def load_weights(module: Any, weights: Mapping[str, Tensor]) -> Any:
    """Copy `weights` into `module` and return it, or reject a wrong name or shape."""
    state_dict = module.state_dict()
    for name, weight in weights.items():
        assert_true(
            name in state_dict,
            f"Your module has no parameter {name!r}. Check the attribute names, and keep every "
            "bias. PyTorch registers an nn.Parameter, an nn.Module or an nn.ModuleList, but not a "
            "plain tensor or a Python list.",
        )
        actual_shape, expected_shape = tuple(state_dict[name].shape), tuple(weight.shape)
        assert_true(
            actual_shape == expected_shape,
            f"Expected {name} to have shape {expected_shape}, but got {actual_shape}.",
        )
    extra_names = [name for name in state_dict if name not in weights]
    assert_true(
        not extra_names,
        f"GPT-2 has no weights for {extra_names}. Remove them, or register a constant such as a "
        "mask with register_buffer(..., persistent=False).",
    )
    assert_true(
        len(list(module.parameters())) == len(weights),
        "Some attributes refer to the same module, so they share weights. Create a new module "
        "for each one: [module] * n repeats a single module.",
    )
    module.load_state_dict(weights)
    return module


def run_module(module: Callable[..., Any], inputs: Tensor) -> Tensor:
    """Return the output for a copy of `inputs`, which the module must leave unchanged."""
    inputs_copy = inputs.clone()
    output = module(inputs_copy)
    assert_returned(output, "Your code")
    assert_type(output, Tensor)
    assert_true(
        torch.equal(inputs_copy, inputs),
        "Your code changes its input in place. Write x = x + y, not x += y: "
        "backpropagation needs the earlier value.",
    )
    return output


def assert_matches_reference(
    module_class: Any, reference_class: Any, args: tuple[Any, ...], inputs: Tensor
) -> None:
    """Compare outputs at sizes other than GPT-2's, and check that backpropagation works."""
    reference = reference_class(*args).eval()
    for parameter in reference.parameters():
        nn.init.normal_(parameter, std=0.5)
    module = load_weights(create_module(module_class, *args), reference.state_dict())
    output = run_module(module, inputs)
    error_message = "Your module works at GPT-2's sizes only. Take every size from the arguments."
    assert_close(output, reference(inputs), error_message)
    with reject_errors(RuntimeError):
        output.sum().backward()
    for name, parameter in module.named_parameters():
        assert_true(
            parameter.grad is not None,
            f"No gradient reaches {name}, so it cannot be trained. Remove .detach() and .data.",
        )
