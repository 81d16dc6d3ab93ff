// Both models on SimGrid: simgrid repair|ring P N prints the simulated time and the seconds that it took.
#include <simgrid/s4u.hpp>

#include <chrono>
#include <cstdio>
#include <random>
#include <string>
#include <vector>

namespace sg = simgrid::s4u;

int main(int count, char **words) {
    sg::Engine engine(&count, words);
    const bool is_ring = std::string(words[1]) == "ring";
    const int size = std::stoi(words[2]), rounds = std::stoi(words[3]);
    auto *zone = sg::create_full_zone("zone");
    auto *host = zone->create_host("host", 1e9)->seal();
    zone->seal();

    const auto start = std::chrono::steady_clock::now();
    std::mt19937_64 chance;
    auto nap = [&](double mean) { sg::this_actor::sleep_for(std::exponential_distribution<>(1 / mean)(chance)); };
    std::vector<sg::SemaphorePtr> tokens;
    for (int p = 0; p < (is_ring ? size : 1); p++) tokens.push_back(sg::Semaphore::create(!is_ring));
    for (int p = 0; p < size; p++)
        sg::Actor::create("process", host, [&, p] {
            for (int round = 0; round < rounds; round++)
                if (is_ring)
                    nap(1), tokens[(p + 1) % size]->release(), tokens[p]->acquire();
                else
                    nap(10), tokens[0]->acquire(), nap(0.1), tokens[0]->release();
        });
    engine.run();
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    std::printf("%g %g\n", sg::Engine::get_clock(), took.count());
}
