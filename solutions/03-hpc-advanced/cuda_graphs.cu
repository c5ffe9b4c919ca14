// Heat spreading round a ring, in thousands of tiny steps. A few steps are captured once, as a
// graph, and replayed.
//
// A replay repeats the captured arguments exactly, so whatever changes from step to step must not
// be one. The step's number lives on the device, and a graph holds an even number of steps, so that
// it leaves the two buffers the way round that it found them.

#include "cuda_academy/cuda_academy.hpp"

namespace hpc {

constexpr int kThreads = 256;
constexpr int kStepsPerGraph = 20;
static_assert(kStepsPerGraph % 2 == 0);

__global__ void diffuse(const float* from, float* to, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) to[i] = 0.25f * (from[(i + n - 1) % n] + from[(i + 1) % n]) + 0.5f * from[i];
}

__global__ void heat(float* ring, const float* power, const int* clock) {
  ring[0] += power[*clock];
}

__global__ void record(const float* ring, int n, float* trace, int* clock) {
  trace[*clock] = ring[n / 2];
  ++*clock;
}

// What `enqueue` puts on the stream, ready to be launched any number of times.
class Graph {
 public:
  template <typename Enqueue>
  Graph(cudaStream_t stream, Enqueue enqueue) {
    cudaGraph_t recording;
    CUDA_CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    enqueue();
    CUDA_CHECK(cudaStreamEndCapture(stream, &recording));
    const cudaError_t status = cudaGraphInstantiate(&executable_, recording);
    cudaGraphDestroy(recording);
    CUDA_CHECK(status);
  }

  // Launches that are under way still finish.
  ~Graph() { cudaGraphExecDestroy(executable_); }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  void launch(cudaStream_t stream) const { CUDA_CHECK(cudaGraphLaunch(executable_, stream)); }

 private:
  cudaGraphExec_t executable_ = nullptr;
};

void simulate(float* ring, float* spare, const float* power, float* trace, int* clock, int n,
              int steps, cudaStream_t stream) {
  const auto enqueue_steps = [&](int count) {
    for (int step = 0; step < count; ++step) {
      const float* from = step % 2 == 0 ? ring : spare;
      float* to = step % 2 == 0 ? spare : ring;
      diffuse<<<cuda_academy::ceil_div(n, kThreads), kThreads, 0, stream>>>(from, to, n);
      heat<<<1, 1, 0, stream>>>(to, power, clock);
      record<<<1, 1, 0, stream>>>(to, n, trace, clock);
    }
  };

  // Outside the graph, or every replay would turn the clock back.
  CUDA_CHECK(cudaMemsetAsync(clock, 0, sizeof(int), stream));

  // Capturing runs nothing, so these steps are not among those taken.
  const Graph graph(stream, [&] { enqueue_steps(kStepsPerGraph); });
  for (int replay = 0; replay < steps / kStepsPerGraph; ++replay) graph.launch(stream);
  enqueue_steps(steps % kStepsPerGraph);
  CUDA_CHECK(cudaGetLastError());

  if (steps % 2 == 1) {
    CUDA_CHECK(cudaMemcpyAsync(ring, spare, n * sizeof(float), cudaMemcpyDeviceToDevice, stream));
  }
}

}  // namespace hpc
