"""The model: a layer made of layers, that can be trained. `training/` and `saving/` do its work."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Container, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

from deepkit.autodiff.tape import GradientTape
from deepkit.callbacks.callback import Callbacks
from deepkit.callbacks.history import History
from deepkit.configs.arguments import integer
from deepkit.configs.configurable import saved_extras, unique_name
from deepkit.configs.registry import (
    Config,
    CustomObjects,
    Identifier,
    custom_object_scope,
    deserializing,
)
from deepkit.core.aliases import Nest
from deepkit.core.errors import Absent, one_of, short_traceback, suggestion, warn
from deepkit.core.tensor import Tensor
from deepkit.data.batches import ClassWeights, unpack_x_y_sample_weight
from deepkit.data.sources import Data, is_one_batch
from deepkit.files import FilePath
from deepkit.layers.calling import prepare
from deepkit.layers.layer import Layer, overridable
from deepkit.layers.network import Network
from deepkit.layers.shapes import placeholders_for
from deepkit.layers.state import all_layers, mark_built, network_of, state_of, sublayers
from deepkit.messages import say
from deepkit.metrics.metric import Metric
from deepkit.models import configs, ends, state_trees
from deepkit.models.notebook import html_table
from deepkit.models.summary import summary_lines
from deepkit.optimizers import optimizer as optimizers
from deepkit.optimizers.loss_scaling import with_loss_scale
from deepkit.optimizers.optimizer import Optimizer
from deepkit.symbolic import KerasTensor, name_of
from deepkit.teaching import methods
from deepkit.training import feeding, loop, predicting, searching
from deepkit.training.objectives import CompiledMetrics, Logs, flat_logs
from deepkit.training.printout import configuration_lines
from deepkit.training.schedule import Schedule
from deepkit.training.setup import (
    SETUP,
    Setup,
    batch_size_of,
    forward,
    output_names_of,
    setup_of,
    total_loss,
)
from deepkit.training.step import step_of

if TYPE_CHECKING:
    from deepkit.compiler.profile import Profile

_OUTSIDE_STEPS = """compile compile_from_config evaluate export fit get_compile_config history
    load_weights predict predict_on_batch reset_metrics save save_weights stop_evaluating
    stop_predicting stop_training summary test_on_batch train_on_batch"""


class Model(Layer, unwatched=_OUTSIDE_STEPS):
    """Layers that are trained together.

    Either give `inputs` and `outputs`, the placeholders at the two ends of some layer calls; or
    write a subclass that makes layers in `__init__` and uses them in `call`.

    >>> inputs = deepkit.Input((3,))
    >>> hidden = layers.Dense(3, activation="relu")(inputs)
    >>> deepkit.Model(inputs, layers.Dense(1)(hidden + inputs)).count_params()
    16
    """

    fit_generator = Absent("`fit` takes generators too.")
    evaluate_generator = Absent("`evaluate` takes generators too.")
    predict_generator = Absent("`predict` takes generators too.")
    predict_classes = Absent("Use `predict(x).argmax(-1)`, or `predict(x) > 0.5` after a sigmoid.")
    predict_proba = Absent("After a softmax or a sigmoid, `predict` gives probabilities.")

    __takes_placeholders__ = True
    __not_in_config__ = frozenset({"inputs", "outputs"})

    stop_training = stop_evaluating = stop_predicting = False
    history: History | None = None

    @short_traceback
    def __init__(
        self, inputs: Nest = None, outputs: Nest = None, name: str | None = None, **kwargs: Any
    ) -> None:
        if (inputs is None) != (outputs is None):
            raise ValueError(
                "A functional model needs both `inputs` and `outputs`. For a list of layers, use "
                "`Sequential`."
            )
        network = None if inputs is None else Network(inputs, ends.unwrapped(outputs))
        if network and type(self) is Model:
            name = name or unique_name("Functional")
        super().__init__(name=name, **kwargs)
        state_of(self).is_model, state_of(self).network = True, network
        vars(self)[SETUP] = Setup()
        self.compiled, self.run_eagerly, self.steps_per_execution = False, False, 1
        self.jit_compile = True
        self.loss: Any = None
        if network:
            self.autocast, self.built = False, True
            if not self.trainable:
                self.trainable = False  # now that the layers are known, this reaches them

    def build(self, input_shape: Nest) -> None:
        """Make all weights, by following `call` for inputs of this shape."""
        mark_built(self)
        self(placeholders_for(input_shape, self.dtype))

    def call(self, inputs: Nest, training: bool | None = None, mask: Nest = None) -> Nest:
        """Compute the outputs. `training` reaches the layers as the learning phase."""
        if (network := network_of(self)) is None:
            return super().call(inputs)
        return network.run(ends.with_masks(inputs, mask))

    # Training

    @short_traceback
    def compile(
        self,
        optimizer: Optimizer | Identifier = "rmsprop",
        loss: Any = None,
        loss_weights: Nest = None,
        metrics: Any = None,
        weighted_metrics: Any = None,
        run_eagerly: bool = False,
        steps_per_execution: int = 1,
        jit_compile: bool | str = "auto",
        auto_scale_loss: bool = True,
    ) -> None:
        """Choose how the model is trained. Each choice is a name, a function or an object.

        With several outputs, `loss`, `loss_weights` and the metrics are lists, or dicts by output.
        Only `weighted_metrics` see sample weights. `run_eagerly=True` or `jit_compile=False` runs
        each step as plain Python, for printing and debugging. Callbacks hear of every
        `steps_per_execution`-th batch. If a layer computes in "mixed_float16", `auto_scale_loss`
        puts the optimizer into a `LossScaleOptimizer`.

        >>> model = deepkit.Sequential([layers.Dense(10, activation="softmax")])
        >>> model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
        """
        # Everything is checked before anything changes.
        chosen = None if optimizer is None else optimizers.get(optimizer)
        scales = one_of("auto_scale_loss", auto_scale_loss, (True, False))
        if chosen and scales and any(state_of(x).mixed == "float16" for x in all_layers(self)):
            chosen = with_loss_scale(chosen, self)
        one_of("jit_compile", jit_compile, ("auto", True, False))
        steps = integer("steps_per_execution", steps_per_execution)
        setup_of(self).compile(self, loss, loss_weights, metrics, weighted_metrics)
        self.optimizer: Any = chosen
        self.loss, self.run_eagerly, self.jit_compile = loss, run_eagerly, bool(jit_compile)
        self.steps_per_execution, self.compiled = steps, True

    @short_traceback
    def fit(
        self,
        x: Nest = None,
        y: Nest = None,
        batch_size: int | str | None = None,
        epochs: float = 1,
        verbose: int | str = "auto",
        callbacks: Callbacks = None,
        validation_split: float = 0.0,
        validation_data: Nest = None,
        shuffle: bool | str = True,
        class_weight: ClassWeights | None = None,
        sample_weight: Nest = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | str | None = None,
        validation_freq: int | Container[int] = 1,
        *,
        print_config: bool = False,
    ) -> History:
        """Train from `initial_epoch` up to `epochs`, and return each epoch's metrics.

        `x` and `y` are arrays with the samples along their first axis, or lists or dicts of such;
        they are cut into batches of `batch_size` (32), shuffled for each epoch. Or `x` is an
        iterable of `(x, y)` batches. `validation_split` holds out that last share of the arrays.
        `verbose` is 0 for silence, 1 for a bar, or 2 for a line per epoch. After Ctrl-C, the model
        is as its last finished step left it.

        Beyond Keras: `batch_size="full"` takes all samples at once; `shuffle="sample"` draws each
        batch at random, with replacement; `epochs=2.5` ends halfway through the third epoch;
        `print_config` first prints how the model will be trained; and the result's `batch_losses`
        hold the loss of every step. For `LBFGS` and its kin, `batch_size` is up to 4096 by default.

        >>> model = deepkit.Sequential([layers.Dense(1)])
        >>> model.compile(deepkit.optimizers.SGD(0.3), "mse")
        >>> x = np.linspace(-1, 1, 64)[:, None]
        >>> model.fit(x, 3 * x + 1, epochs=20, verbose=0).history["loss"][-1] < 1e-4
        True
        """
        step = step_of(self, "train")
        training, validation = feeding.for_fit(
            self,
            Data(x, y, sample_weight, batch_size, steps_per_epoch, shuffle, class_weight),
            validation_split,
            validation_data,
            validation_batch_size,
            validation_steps,
        )
        schedule = Schedule.checked(initial_epoch, epochs, validation_freq, training)
        if print_config:
            say("\n".join(configuration_lines(self, training, validation, schedule.end, callbacks)))
        return loop.fit(step, training, validation, schedule, callbacks, verbose)

    @short_traceback
    def evaluate(
        self,
        x: Nest = None,
        y: Nest = None,
        batch_size: int | str | None = None,
        verbose: int | str = "auto",
        sample_weight: Nest = None,
        steps: int | None = None,
        callbacks: Callbacks = None,
        return_dict: bool = False,
    ) -> Any:
        """Return the mean loss over all samples, in a list with the metrics if there are any.

        >>> model = deepkit.Sequential([layers.Rescaling(2.0)])
        >>> model.compile(loss="mse", metrics=["mae"])
        >>> model.evaluate(np.ones((5, 1)), np.zeros(5), verbose=0)
        [4.0, 2.0]
        """
        step = step_of(self, "test")
        batches = feeding.checked_batches(self, Data(x, y, sample_weight, batch_size, steps))
        return _reported(loop.evaluate(step, batches, callbacks, verbose), return_dict)

    @short_traceback
    def predict(
        self,
        x: Nest,
        batch_size: int | str | None = None,
        verbose: int | str = "auto",
        steps: int | None = None,
        callbacks: Callbacks = None,
    ) -> Nest:
        """Return the outputs for all samples as NumPy arrays, nested as the model's outputs are.

        >>> deepkit.Sequential([layers.Rescaling(2.0)]).predict(np.ones((1, 2)), verbose=0)
        array([[2., 2.]], dtype=float32)
        """
        step = step_of(self, "predict")
        if not verbose and callbacks is None and steps is None and is_one_batch(x, batch_size):
            return predicting.predict_on_batch(
                step, x
            )  # there is no loop to run, and nobody to tell
        batches = feeding.batches(self, Data(x, None, None, batch_size, steps))
        return predicting.predict(step, batches, callbacks, verbose)

    @short_traceback
    def train_on_batch(
        self,
        x: Nest,
        y: Nest = None,
        sample_weight: Nest = None,
        class_weight: ClassWeights | None = None,
        return_dict: bool = False,
    ) -> Any:
        """Take one step on this batch. Return its loss and metrics, as `evaluate` does."""
        batch = feeding.one_batch(self, x, y, sample_weight, class_weight)
        return _reported(loop.on_batch(step_of(self, "train"), batch), return_dict)

    @short_traceback
    def test_on_batch(
        self, x: Nest, y: Nest = None, sample_weight: Nest = None, return_dict: bool = False
    ) -> Any:
        """Return the loss and metrics of this batch, as `evaluate` does."""
        batch = feeding.one_batch(self, x, y, sample_weight)
        return _reported(loop.on_batch(step_of(self, "test"), batch), return_dict)

    @short_traceback
    def predict_on_batch(self, x: Nest) -> Nest:
        """Return the outputs for this batch, as NumPy arrays."""
        return predicting.predict_on_batch(step_of(self, "predict"), x)

    # One batch: what a subclass may override

    def train_step(self, data: Nest) -> Logs:
        """Learn from one batch, and return the metrics. `fit` compiles this."""
        if searching.is_searching(self) and (logs := searching.train_step(self, data)):
            return logs
        with GradientTape() as tape:
            loss, results = forward(self, data, training=True)
            scaled = self.optimizer.scale_loss(loss)
        if weights := self.trainable_weights:
            self.optimizer.apply(tape.gradient(scaled, weights), weights)
        else:
            warn(
                "The model has no trainable weights, so `fit` changes nothing. Is it frozen, or "
                "are its layers made in `call` rather than in `__init__`?"
            )
        return self.compute_metrics(*results)

    def test_step(self, data: Nest) -> Logs:
        """Measure one batch, and return the metrics. `evaluate` compiles this."""
        _, results = forward(self, data, training=False)
        return self.compute_metrics(*results)

    def predict_step(self, data: Nest) -> Nest:
        """Return the outputs for one batch. `predict` compiles this."""
        return self(unpack_x_y_sample_weight(data)[0], training=False)

    def compute_loss(
        self,
        x: Nest = None,
        y: Nest = None,
        y_pred: Nest = None,
        sample_weight: Nest = None,
        training: bool = True,
    ) -> Tensor:
        """Return the loss of `compile` plus the layers' `losses`.

        `x` and `training` are there for subclasses that override this.
        """
        return total_loss(self, y, y_pred, sample_weight, self.losses)

    def compute_metrics(self, x: Nest, y: Nest, y_pred: Nest, sample_weight: Nest = None) -> Logs:
        """Update the metrics of `compile` with a batch, and return all metrics."""
        if (metrics := setup_of(self).metrics) is not None:
            metrics.update_state(y, y_pred, sample_weight)
        return self.get_metrics_result()

    @property
    def metrics(self) -> list[Metric]:
        """The loss, the metrics of `compile`, and those among the layers' attributes."""
        return setup_of(self).all_metrics(self.compiled) + super().metrics

    @property
    def metrics_names(self) -> list[str]:
        """The names of the numbers that `evaluate` returns."""
        return list(self.get_metrics_result())

    def reset_metrics(self) -> None:
        """Start all metrics afresh."""
        for metric in self.metrics:
            metric.reset_state()

    def get_metrics_result(self) -> Logs:
        """Return each metric's value since the last reset, by its name."""
        return flat_logs({metric.name: metric.result() for metric in self.metrics})

    def compiled_loss(
        self,
        y_true: Nest,
        y_pred: Nest,
        sample_weight: Nest = None,
        regularization_losses: Any = None,
    ) -> Tensor:
        """As in Keras 2: `compute_loss` with these penalties, which also counts in "loss"."""
        loss = total_loss(self, y_true, y_pred, sample_weight, regularization_losses or [])
        setup_of(self).loss_tracker.update_state(loss, batch_size_of(y_pred))
        return loss

    @property
    def compiled_metrics(self) -> Metric:
        """The metrics of `compile` as one, whose `update_state(y, y_pred)` updates them all."""
        return setup_of(self).metrics or CompiledMetrics(None, None, output_names_of(self))

    # Looking inside

    @property
    def layers(self) -> list[Layer]:
        """The layers directly inside this model."""
        return sublayers(self)

    def get_layer(self, name: str | None = None, index: int | None = None) -> Layer:
        """Return the layer with this name, or at this place in `layers`."""
        layers = self.layers
        if (name is None) == (index is None):
            raise ValueError("Give `get_layer` either a `name` or an `index`.")
        if index is not None:
            if not -len(layers) <= index < len(layers):
                raise ValueError(f"There is no layer {index}: the model has {len(layers)}.")
            return layers[index]
        by_name = {layer.name: layer for layer in layers}
        if name not in by_name:
            raise ValueError(f"There is no layer called {name!r}. {suggestion(name, by_name)}")
        return by_name[name]

    def reset_states(self) -> None:
        """Make all stateful recurrent layers forget the batches so far."""
        for layer in all_layers(self):
            if getattr(layer, "stateful", False) and hasattr(layer, "reset_state"):
                layer.reset_state()

    def summary(
        self,
        line_length: int | None = None,
        positions: Sequence[float] | None = None,
        print_fn: Callable[[str], Any] | None = None,
        expand_nested: bool = False,
        show_trainable: bool = False,
        layer_range: Sequence[str] | None = None,
        *,
        show_receptive_field: bool = False,
        show_arithmetic: bool = False,
    ) -> None:
        """Print a table of the layers, with their output shapes and their numbers of weights.

        `positions` are the shares of `line_length` at which the columns end. `layer_range` gives
        patterns for the names of the first and the last layer to show. The last two options add how
        much of the input one output can see, and the multiply-adds for one sample.

        >>> top = layers.Dense(2, name="top")
        >>> deepkit.Sequential([deepkit.Input((3,)), top], name="m").summary()
        Model: "m"
        ------------------------------------
        Layer (type)   Output Shape  Param #
        ====================================
        top (Dense)    (None, 2)           8
        ====================================
        Total params: 8 (32 B)
        Trainable params: 8 (32 B)
        Non-trainable params: 0 (0 B)
        """
        choices = expand_nested, show_trainable, layer_range, show_receptive_field, show_arithmetic
        for line in summary_lines(self, line_length, positions, *choices):
            (print_fn or say)(line)

    @short_traceback
    def profile(
        self,
        x: Nest,
        y: Nest = None,
        batch_size: int = 32,
        steps: int = 20,
        print_fn: Callable[[str], Any] = say,
    ) -> Profile:
        """Time a step on the first batch kernel by kernel, print the slowest, and return them all.

        It is a training step if the model is compiled, and else a step of `predict`. Each row has
        the median time of `steps` runs, the layers that the kernel came from and, for products and
        convolutions, its share of the processor's peak. The model ends as it began.

        >>> model = deepkit.Sequential([layers.Dense(64, name="wide")])
        >>> model.compile("sgd", "mse")
        >>> found = model.profile(np.ones((32, 64)), np.ones((32, 64)), print_fn=len)
        >>> any("wide" in kernel.layers for kernel in found.kernels)
        True
        """
        from deepkit.compiler.profile import profile

        step = step_of(self, "train" if self.compiled else "predict")
        batch = next(feeding.batches(self, Data(x, y, None, batch_size)).epoch())
        found = profile(step.on_tensors, batch, integer("steps", steps))
        print_fn(found.table())
        return found

    diagnose, show_step = methods.diagnose, methods.show_step
    get_state_tree, set_state_tree = state_trees.get_state_tree, state_trees.set_state_tree

    def _repr_html_(self) -> str:
        return html_table(self)

    @overridable
    def inputs(self) -> list[KerasTensor]:
        """The placeholders of the inputs, as a list."""
        return list(ends.graph_of(self).inputs)

    @overridable
    def outputs(self) -> list[KerasTensor]:
        """The placeholders of the outputs, as a list."""
        return list(ends.graph_of(self).outputs)

    @property
    def input(self) -> Nest:
        """The placeholder of the input, or a nest of them."""
        return (
            super().input
            if ends.is_called_only(self)
            else ends.unwrapped(ends.graph_of(self).input)
        )

    @property
    def output(self) -> Nest:
        """The placeholder of the output, or a nest of them."""
        return super().output if ends.is_called_only(self) else ends.graph_of(self).output

    @overridable
    def output_names(self) -> list[str]:
        """The names of the layers that give the outputs."""
        names = [name_of(output) for output in self.outputs]
        return [
            f"{n}_{names[:place].count(n)}" if n in names[:place] else n
            for place, n in enumerate(names)
        ]

    # Files. The libraries for them are imported on first use.

    def save(
        self, filepath: FilePath, overwrite: bool = True, zipped: bool | None = None, **kwargs: Any
    ) -> None:
        """Write the layers, weights and optimizer to a ".keras" or ".h5" file. Keras opens both.

        See `saving.save_model`.
        """
        from deepkit.saving.files import save_model

        save_model(self, filepath, overwrite, zipped, **kwargs)

    def save_weights(
        self, filepath: FilePath, overwrite: bool = True, max_shard_size: float | None = None
    ) -> None:
        """Write the weights and the optimizer's state to a file. See `saving.save_weights`."""
        from deepkit.saving.files import save_weights

        save_weights(self, filepath, overwrite, max_shard_size)

    def load_weights(
        self,
        filepath: FilePath,
        skip_mismatch: bool = False,
        *,
        by_name: bool = False,
        objects_to_skip: Iterable[Any] | None = None,
    ) -> None:
        """Take all weights from a saved model or a weights file; or, on an error, none.

        See `saving.load_weights`.
        """
        from deepkit.saving.files import load_weights

        load_weights(
            self, filepath, skip_mismatch, by_name=by_name, objects_to_skip=objects_to_skip
        )

    @short_traceback
    def export(
        self,
        filepath: FilePath,
        format: str | None = None,
        verbose: bool | None = None,
        input_signature: Sequence[Any] | None = None,
        *,
        opset_version: int = 18,
    ) -> None:
        """Write the model's predictions as an ONNX file, for programs that have no deepkit.

        Sizes that are None, such as the batch's, stay free. `input_signature` has an `Input` or an
        `InputSpec` for each argument, where those of the model aren't known or wanted.
        """
        from deepkit.saving.export import export

        export(self, filepath, format, input_signature, opset_version)
        if verbose:
            say(f"Saved {filepath}")

    def to_json(self, **kwargs: Any) -> str:
        """Return the architecture, without weights, for `models.model_from_json`.

        >>> model = deepkit.Sequential([deepkit.Input((3,)), layers.Dense(2)])
        >>> deepkit.models.model_from_json(model.to_json()).count_params()
        8
        """
        from deepkit.saving.archive import describe

        return json.dumps(describe(self), **kwargs)

    def __reduce__(self) -> Any:
        from deepkit.saving.archive import pickled

        return pickled(self)

    def get_config(self) -> Config:
        """Return the arguments of the constructor; for a functional model, its layers and calls."""
        return configs.graph_config(self) or super().get_config()

    @classmethod
    def from_config(cls, config: Config, custom_objects: CustomObjects = None) -> Self:
        """Make a model with new weights from what `get_config` returned."""
        with custom_object_scope(custom_objects), deserializing():
            return super().from_config(configs.with_graph_made(config))

    def build_from_config(self, config: Config) -> None:
        """Make the weights. Without a `build` of its own, the model is tried on placeholders."""
        if not ends.builds_by_calling(self):
            return super().build_from_config(config)
        # A `call` that needs real data fails here. Its layers are then built one by one.
        with contextlib.suppress(ValueError, TypeError, NotImplementedError):
            super().build_from_config(config)
        state = state_of(self)
        state.build_shapes = state.build_shapes or config.get("shapes_dict", config)
        return None

    def get_compile_config(self) -> Config:
        """Return the arguments of `compile` as plain data."""
        return configs.compile_config(self)

    def compile_from_config(self, config: Config) -> None:
        """Call `compile` with what `get_compile_config` returned."""
        configs.compile_from_config(self, config)


prepare.register(Model, ends.prepare_model)
saved_extras.register(Model, configs.model_extras)


def _reported(logs: Logs, return_dict: bool) -> Any:
    """Return the logs as a dict, a list, or the loss alone if there is nothing else."""
    values = list(logs.values())
    return logs if return_dict else values[0] if len(values) == 1 else values
