// Linear regression that keeps every batch "for debugging". memvigil's callback stops it.
// Pass --fixed to run it without the leak.
#include <atomic>
#include <cstdio>
#include <memvigil/memvigil.hpp>
#include <numeric>
#include <random>
#include <string_view>
#include <vector>

namespace {

constexpr size_t kFeatures = 64;
constexpr size_t kRows = 4096;

// The target of each row is the sum of its features.
std::vector<float> load_batch(std::minstd_rand& random) {
  std::vector<float> batch(kRows * kFeatures);  // BLAME
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (float& value : batch) value = uniform(random);
  return batch;
}

float train_on(const std::vector<float>& batch, std::vector<float>& weights) {
  float loss = 0;
  for (auto row = batch.begin(); row != batch.end(); row += kFeatures) {
    const float error = std::inner_product(row, row + kFeatures, weights.begin(), 0.0F) -
                        std::accumulate(row, row + kFeatures, 0.0F);
    for (size_t index = 0; index < kFeatures; ++index)
      weights[index] -= 1e-5F * error * row[static_cast<ptrdiff_t>(index)];
    loss += error * error / kRows;
  }
  return loss;
}

}  // namespace

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && std::string_view(argv[1]) == "--fixed";
  std::atomic<bool> leaking = false;
  const auto subscription = memvigil::on_finding([&](const memvigil::Finding& finding) {
    if (finding.kind != "leak" || !finding.active) return;
    std::printf("callback: %s:%ld leaks %.0f bytes a step\n", finding.file.c_str(), finding.line,
                finding.bytes_per_step.value_or(0));
    leaking = true;
  });

  std::minstd_rand random(1);
  std::vector<float> weights(kFeatures);
  std::vector<std::vector<float>> seen;
  float loss = 0;
  for (int step = 0; step < 200 && !leaking; ++step) {
    std::vector<float> batch = load_batch(random);
    loss = train_on(batch, weights);
    if (!fixed) seen.push_back(std::move(batch));
    memvigil::step();
  }
  const memvigil::Snapshot now = memvigil::snapshot();
  std::printf("stopped at step %ld with loss %.3f and %ld MiB live\n", now.step, loss, now.live_bytes >> 20);
}
