// Benchmarks that do other work when the variable CHANGED is set.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <random>
#include <unordered_map>
#include <vector>

static const bool changed = std::getenv("CHANGED") != nullptr;

static std::vector<unsigned> numbers() {
    std::vector<unsigned> values(5000);
    std::generate(values.begin(), values.end(), std::minstd_rand(1));
    return values;
}

template <typename Table> static size_t count(const std::vector<unsigned> &values) {
    Table table;
    for (unsigned value : values) table[value]++;
    return table.size();
}

static void map(benchmark::State &state) {
    const auto values = numbers();
    const auto work = changed ? count<std::map<unsigned, int>> : count<std::unordered_map<unsigned, int>>;
    for (auto _ : state) benchmark::DoNotOptimize(work(values));
}
BENCHMARK(map);

static void sort(benchmark::State &state) {
    const auto values = numbers();
    for (auto _ : state) {
        auto copy = values;
        changed ? std::stable_sort(copy.begin(), copy.end()) : std::sort(copy.begin(), copy.end());
        benchmark::DoNotOptimize(copy.data());
    }
}
BENCHMARK(sort);

static void append(benchmark::State &state) {
    for (auto _ : state) {
        std::vector<long> values;
        values.reserve(changed ? 0 : 20000);
        for (long value = 0; value < 20000; value++) values.push_back(value);
        benchmark::DoNotOptimize(values.data());
    }
}
BENCHMARK(append);

static void cache(benchmark::State &state) {
    std::vector<long> table(1 << 21);
    const size_t step = changed ? 4099 : 9;
    for (auto _ : state) {
        for (size_t place = 0; place < 1 << 15; place++) table[place * step % (1 << 21)]++;
        benchmark::ClobberMemory();
    }
}
BENCHMARK(cache);

BENCHMARK_MAIN();
