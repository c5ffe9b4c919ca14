// From requests to the arrays that kernels read. Host code only.
#pragma once

#include <cstring>

#include "mini_inference/arrays.hpp"
#include "mini_inference/model.hpp"
#include "mini_inference/sequences.hpp"

namespace mini_inference {

// New tokens for one sequence, and how to choose the token after them.
struct Request {
  int sequence;
  int count;
  const int* tokens;  // On the host.
  float temperature = 0.0f;
  int top_k = 0;
  float top_p = 1.0f;
  float random = 0.0f;
};

// The tokens of all requests, packed one after another. Requests of 3, 1 and 2 tokens, the second
// of them for a sequence that has 7 already, give:
//
//   positions  0 1 2 7 0 1      lengths  1 2 3 8 1 2      ends  3 4 6
//
// Whatever changes from one token to the next is in these device arrays. Their addresses depend on
// the three sizes alone, so a graph serves every step that has the same sizes.
struct Step {
  int tokens, sequences, max_pages;

  const int* ids;        // [tokens]
  const int* positions;  // [tokens]
  const int* lengths;    // [tokens]: how much of its sequence each token attends to.
  const int* tables;     // [tokens, max_pages]
  const int* ends;       // [sequences]
  Sampling sampling;     // [sequences] each
};

class Staging {
 public:
  Staging(const Model& model, const Capacity& capacity)
      : vocabulary_(model.vocabulary),
        capacity_(capacity),
        most_pages_(cuda_academy::ceil_div(model.context, capacity.page_size)),
        device_(std::size_t(capacity.step_tokens) * (3 + most_pages_) + 5 * capacity.sequences +
                kArrays * kAlignment),
        host_(device_.size()) {}

  // Grows the sequences, and writes the step to pinned memory. If it throws, nothing has changed.
  Step stage(const Request* requests, int count, Sequences& sequences) {
    Step step{check(requests, count, sequences), count, kFewestPages, {}, {}, {}, {}, {}, {}};
    // Tables widen by doubling, so that a sequence needs few graphs as it grows.
    for (int s = 0; s < count; ++s) {
      sequences.grow(requests[s].sequence, requests[s].count);
      const int pages = static_cast<int>(sequences.pages(requests[s].sequence).size());
      while (step.max_pages < pages) step.max_pages *= 2;
    }
    if (step.max_pages > most_pages_) step.max_pages = most_pages_;

    used_ = 0;
    int* ids = place(step.ids, step.tokens);
    int* positions = place(step.positions, step.tokens);
    int* lengths = place(step.lengths, step.tokens);
    int* tables = place(step.tables, std::size_t(step.tokens) * step.max_pages);
    int* ends = place(step.ends, count);
    float* temperature = place(step.sampling.temperature, count);
    int* top_k = place(step.sampling.top_k, count);
    float* top_p = place(step.sampling.top_p, count);
    float* random = place(step.sampling.random, count);
    std::memset(host_.data(), 0, used_ * sizeof(int));

    for (int s = 0, token = 0; s < count; ++s) {
      const Request& request = requests[s];
      const std::vector<int>& pages = sequences.pages(request.sequence);
      for (int i = 0; i < request.count; ++i, ++token, tables += step.max_pages) {
        ids[token] = request.tokens[i];
        positions[token] = sequences.length(request.sequence) - request.count + i;
        lengths[token] = positions[token] + 1;
        std::memcpy(tables, pages.data(), pages.size() * sizeof(int));
      }
      ends[s] = token;
      temperature[s] = request.temperature;
      top_k[s] = request.top_k;
      top_p[s] = request.top_p;
      random[s] = request.random;
    }
    return step;
  }

  // Queues the one copy that brings the staged step to the device.
  void upload(cudaStream_t stream) const {
    CUDA_CHECK(cudaMemcpyAsync(device_.data(), host_.data(), used_ * sizeof(int),
                               cudaMemcpyHostToDevice, stream));
  }

 private:
  static constexpr int kFewestPages = 4, kArrays = 9, kAlignment = 16 / sizeof(int);

  // Returns the number of tokens.
  int check(const Request* requests, int count, const Sequences& sequences) const {
    require(0 < count && count <= capacity_.sequences, "a step has 1 to `sequences` requests");
    int tokens = 0;
    for (int s = 0; s < count; ++s) {
      const Request& request = requests[s];
      require(request.count > 0, "a request has no tokens");
      require(request.count <= sequences.room(request.sequence),
              "a sequence would grow past the length that it joined with");
      require(request.count <= capacity_.step_tokens - tokens, "a step has too many tokens");
      for (int other = 0; other < s; ++other) {
        require(requests[other].sequence != request.sequence, "a sequence has two requests");
      }
      for (int i = 0; i < request.count; ++i) {
        require(0 <= request.tokens[i] && request.tokens[i] < vocabulary_,
                "a token is outside the vocabulary");
      }
      tokens += request.count;
    }
    return tokens;
  }

  // Sets aside the same stretch on both sides, and returns the host's.
  template <typename T>
  T* place(const T*& on_device, std::size_t size) {
    static_assert(sizeof(T) == sizeof(int));
    const std::size_t start = used_;
    used_ += (size + kAlignment - 1) / kAlignment * kAlignment;
    on_device = reinterpret_cast<const T*>(device_.data() + start);
    return reinterpret_cast<T*>(host_.data() + start);
  }

  int vocabulary_;
  Capacity capacity_;
  int most_pages_;
  PooledArray<int> device_;
  PinnedArray<int> host_;
  std::size_t used_ = 0;
};

}  // namespace mini_inference
