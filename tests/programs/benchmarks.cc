// Reports times that the test knows: n milliseconds an iteration.
#include <benchmark/benchmark.h>

static void wait(benchmark::State& state) {
    for (auto _ : state) state.SetIterationTime(state.range(0) * 1e-3);
}
BENCHMARK(wait)->Args({2, 7})->Args({5, 7})->ArgNames({"n", ""})->ThreadRange(1, 2)
    ->UseManualTime()->Iterations(3)->Repetitions(2)->Unit(benchmark::kMicrosecond);

static void broken(benchmark::State& state) { state.SkipWithError("no input"); }
BENCHMARK(broken);

BENCHMARK_MAIN();
