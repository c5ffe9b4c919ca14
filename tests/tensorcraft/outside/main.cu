#include <cstdio>
#include <tensorcraft/tensorcraft.hpp>

int main() {
  tensorcraft::Tensor<float> logits({1, 4});
  tensorcraft::Tensor<float> probabilities({1, 4});
  logits.fill(7.0f);
  tensorcraft::kernels::softmax(logits.data(), probabilities.data(), 1, 4);
  std::printf("%.2f\n", probabilities.to_host()[3]);
}
