"""One dataset from several, each of which keeps its own decoder and its own ``on_error``."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, cast

import numpy as np

from imagedata._dataset.adapter import Adapter, unwrap_dataset
from imagedata._dataset.dataset import Dataset, pipeline_of
from imagedata._dataset.joined_samples import FetchedFromPart, JoinedSamples, Selection
from imagedata._dataset.pipeline import FetchedSamples, OutputAllocator, Pipeline, Sample
from imagedata._dataset.skipping import remap_outputs
from imagedata._errors import ArgumentError, ArgumentTypeError, SampleError
from imagedata._images import Decoder
from imagedata._stats import Count, Counters, Stats
from imagedata.transforms import Views


def concat(datasets: Iterable[Dataset]) -> Dataset:
    """One dataset that holds these, one after the other. They may be of any formats and storages.

    Each keeps its own steps, until `with_transform` gives all the same. Named classes are joined by name: those of
    the first keep their numbers, and new ones follow.
    """
    if isinstance(datasets, Dataset | Adapter | str):
        raise ArgumentTypeError("concat takes a list of datasets, as in concat([first, second]).")
    parts = [unwrap_dataset(dataset, "concat") for dataset in datasets]
    if not parts:
        raise ArgumentError("concat needs at least one dataset")
    pipelines = list(map(pipeline_of, parts))
    samples = JoinedSamples([Selection(pipeline.samples, pipeline.picked) for pipeline in pipelines])
    decoder_for = functools.partial(_make_decoders, [part._decoder_for for part in parts])
    return Dataset(JoinedPipeline(samples, None, pipelines), decoder_for, parts[0]._seed)


class JoinedDecoders:
    """The decoders of all parts, with the attributes that a Dataset reads from a single one."""

    def __init__(self, each: Sequence[Any]) -> None:
        self.each = each
        self.random = any(decoder.random for decoder in each)
        self.dtype, self.exif, self.views = each[0].dtype, each[0].exif, _count_views(each[0])
        self.steps = each[0].steps if all(decoder.steps == each[0].steps for decoder in each) else ()
        if any((decoder.dtype, _count_views(decoder)) != (self.dtype, self.views) for decoder in each):
            raise ArgumentError(
                "concat needs images that can share a batch. Open all sets with the same dtype=, and give them "
                "equally many Views."
            )


class JoinedPipeline(Pipeline):
    """The pipeline of ``concat``. It hands each sample to the pipeline of the part that it belongs to."""

    def __init__(self, samples: JoinedSamples, picked: np.ndarray | None, parts: Sequence[Pipeline]) -> None:
        decoders = JoinedDecoders([part.decoder for part in parts])
        super().__init__(cast(Any, samples), picked, cast(Any, decoders), any(part.skip for part in parts))
        self._joined = samples
        self._parts = parts
        self.part_count = sum(part.part_count for part in parts)

    def view(self, picked: np.ndarray | None, decoder: Any) -> Pipeline:
        pairs = zip(self._parts, decoder.each, strict=True)
        return JoinedPipeline(self._joined, picked, [part.view(part.picked, each) for part, each in pairs])

    def decoder_of(self, i: int) -> Decoder:
        part, i = self._joined.find_part(self.to_sample_ids(i))
        return self._parts[part].decoder_of(i)

    def decode_run(
        self, read: FetchedSamples, seeds: Sequence[int], allocate_output: OutputAllocator | None
    ) -> list[Sample | SampleError]:
        fetched = cast(Sequence[FetchedFromPart], read.data)
        groups: dict[int, list[int]] = {}
        for n, each in enumerate(fetched):
            groups.setdefault(each.part, []).append(n)
        results: list[Any] = [None] * len(seeds)
        for part, rows in groups.items():
            _, sample_ids, data = zip(*[fetched[n] for n in rows], strict=True)
            # The indices only label the results, so they need no translation into the part's own.
            own = FetchedSamples([read.indices[n] for n in rows], sample_ids, data, read.seconds)
            decoded = self._parts[part].decode_run(
                own, [seeds[n] for n in rows], remap_outputs(allocate_output, rows)
            )
            for n, result in zip(rows, decoded, strict=True):
                if isinstance(result, Sample) and result.target is not None:
                    result = result._replace(target=self._joined.convert_target(part, result.target))
                results[n] = result
        return results

    def handle_bad_sample(self, i: int, error: SampleError) -> None:
        part, i = self._joined.find_part(self.to_sample_ids(i))
        self._parts[part].handle_bad_sample(i, error)

    def stats(self) -> Stats:
        pipelines = list(self._walk())
        plain = [each for each in pipelines if not isinstance(each, JoinedPipeline)]
        routes = (each.decoder.planned_route() for each in plain)
        return Stats._of(
            cast(Any, _SummedCounters(pipelines, plain)), "", lambda: "\n".join(dict.fromkeys(routes))
        )

    def _walk(self) -> Iterator[Pipeline]:
        yield self
        for part in self._parts:
            yield from part._walk() if isinstance(part, JoinedPipeline) else [part]


class _SummedCounters:
    """Sums the counters of several pipelines for `Stats`. Views of one ``open`` share their counters, which count
    once.
    """

    def __init__(self, pipelines: Sequence[Pipeline], plain: Sequence[Pipeline]) -> None:
        self._counters: list[Counters] = list(dict.fromkeys(each.counters for each in pipelines))
        self._decoders = dict.fromkeys((each.counters, each.decoder.signature) for each in plain)

    def totals(self) -> tuple[dict[Count, int], dict[str, np.ndarray]]:
        counts, stages = zip(*(counters.totals() for counters in self._counters), strict=True)
        return _add_up(counts), _add_up(stages)

    def skipped(self) -> list[str]:
        return [key for counters in self._counters for key in counters.skipped()]

    def routes(self, signature: str) -> dict[str, int]:
        return _add_up([counters.routes(steps) for counters, steps in self._decoders])


def _add_up(tables: Sequence[dict[Any, Any]]) -> dict[Any, Any]:
    return {key: sum(each.get(key, 0) for each in tables) for table in tables for key in table}


def _make_decoders(makers: Sequence[Callable[[Any], Decoder]], steps: Any) -> Any:
    return JoinedDecoders([make(steps) for make in makers])


def _count_views(decoder: Any) -> int:
    if isinstance(decoder, JoinedDecoders):
        return decoder.views
    return sum(len(step.views) for step in decoder.steps if isinstance(step, Views))
