// Stream captures that go wrong in several steps, and what each step returns.
// An argument picks one scenario.
#include <cstdio>
#include <cstring>
#include <thread>

#define SHOW(...) printf("  %s: %s\n", #__VA_ARGS__, cudaGetErrorName(__VA_ARGS__))

constexpr auto kGlobal = cudaStreamCaptureModeGlobal, kLocal = cudaStreamCaptureModeThreadLocal,
               kRelaxed = cudaStreamCaptureModeRelaxed;

__global__ void bump(int* counter) { atomicAdd(counter, 1); }

cudaStream_t a, b, blocking;
cudaEvent_t event, other;
cudaGraph_t graph;
cudaGraphExec_t exec;
int *counter, *scratch;
float milliseconds;

cudaError_t launch(cudaStream_t stream) {
  bump<<<1, 1, 0, stream>>>(counter);
  return cudaPeekAtLastError();
}

void begin(cudaStream_t stream, cudaStreamCaptureMode mode = kGlobal) {
  SHOW(cudaStreamBeginCapture(stream, mode));
  launch(stream);
}

void end(cudaStream_t stream) {
  const auto untouched = reinterpret_cast<cudaGraph_t>(8);
  graph = untouched;
  SHOW(cudaStreamEndCapture(stream, &graph));
  size_t nodes = 0;
  if (graph && graph != untouched) cudaGraphGetNodes(graph, nullptr, &nodes);
  printf("  graph %s, %zu nodes\n",
         !graph               ? "null"
         : graph == untouched ? "untouched"
                              : "set",
         nodes);
  cudaGetLastError();
}

void status(cudaStream_t stream) {
  cudaStreamCaptureStatus plain = cudaStreamCaptureStatus(3), detailed = plain;
  const cudaError_t first = cudaStreamIsCapturing(stream, &plain);
  unsigned long long id = 0;
  cudaGraph_t so_far = nullptr;
  const cudaError_t second = cudaStreamGetCaptureInfo(stream, &detailed, &id, &so_far);
  printf("  status %d (%d), %d (%d), id %d, graph %d\n", plain, first, detailed, second, id != 0,
         so_far != nullptr);
}

void order(cudaStream_t first, cudaStream_t second) {
  cudaEventRecord(event, first);
  SHOW(cudaStreamWaitEvent(second, event));
}

void after_invalidation() {
  status(a);
  begin(a);
  order(a, b);
  status(a);
  SHOW(cudaMalloc(&scratch, 4));
  SHOW(cudaGetLastError());
  status(a), status(b);
  SHOW(launch(a));
  SHOW(launch(b));
  end(b);
  status(a), status(b);
  end(a);
  status(a), status(b);
  SHOW(cudaGraphInstantiate(&exec, graph));
  cudaGetLastError();
  SHOW(launch(a));
  SHOW(launch(b));
  begin(a);
  end(a);
}

void legacy_status() {
  begin(blocking);
  status(0), status(blocking);
  end(0);
  status(blocking);
  end(blocking);
}

void blocking_stream_joins() {
  begin(a);
  order(a, blocking);
  SHOW(launch(0));
  end(a);
}

void unjoined() {
  begin(a);
  order(a, b);
  launch(b);
  end(a);
  status(a), status(b);
}

void ended_on_another_stream() {
  begin(a);
  order(a, b);
  end(b);
  status(a), status(b);
  end(a);
}

void ended_twice() {
  begin(a);
  end(a);
  end(a);
}

void ended_on_another_thread() {
  for (auto mode : {kGlobal, kLocal, kRelaxed}) {
    begin(a, mode);
    std::thread([] { cudaSetDevice(0), end(a); }).join();
    status(a);
    end(a);
    SHOW(cudaMalloc(&scratch, 4));
    cudaGetLastError();
  }
}

void ended_without_a_result() {
  begin(a);
  SHOW(cudaStreamEndCapture(a, nullptr));
  status(a);
  end(a);
}

void two_captures_merge() {
  begin(a), begin(b);
  order(a, b);
  status(a), status(b);
  end(a), end(b);
}

void two_captures_and_an_allocation() {
  for (auto mode : {kGlobal, kLocal, kRelaxed}) {
    begin(a), begin(b, mode);
    SHOW(cudaMalloc(&scratch, 4));
    end(b), end(a);
  }
}

void two_captures_and_a_wait() {
  begin(a), begin(b);
  SHOW(cudaStreamSynchronize(a));
  end(a), end(b);
  begin(a, kRelaxed), begin(b, kRelaxed);
  SHOW(cudaDeviceSynchronize());
  end(a), end(b);
  begin(a), begin(blocking);
  SHOW(launch(0));
  end(a), end(blocking);
}

void event_outlives_its_capture() {
  cudaEventRecord(other, a);
  begin(a);
  cudaEventRecord(event, a);
  end(a);
  cudaGraphInstantiate(&exec, graph);
  cudaGraphLaunch(exec, a);
  cudaDeviceSynchronize();
  SHOW(cudaEventQuery(event));
  SHOW(cudaEventSynchronize(event));
  SHOW(cudaEventElapsedTime(&milliseconds, other, event));
  SHOW(cudaStreamWaitEvent(b, event));
  status(b);
  begin(b);
  SHOW(cudaStreamWaitEvent(b, event));
  end(b);
  SHOW(cudaEventRecord(event, a));
  SHOW(cudaEventSynchronize(event));
}

void event_from_before_the_capture() {
  cudaEventRecord(event, a);
  begin(a);
  SHOW(cudaStreamWaitEvent(a, event));
  end(a);
  launch(b);
  cudaEventRecord(event, b);
  begin(a);
  SHOW(cudaStreamWaitEvent(a, event));
  end(a);
}

void external_events() {
  begin(a);
  SHOW(cudaEventRecordWithFlags(event, a, cudaEventRecordExternal));
  end(a);
  cudaGraphInstantiate(&exec, graph);
  cudaEventRecord(other, a);
  cudaGraphLaunch(exec, a);
  SHOW(cudaEventSynchronize(event));
  SHOW(cudaEventElapsedTime(&milliseconds, other, event));
  SHOW(cudaEventRecordWithFlags(event, a, cudaEventRecordExternal));
  SHOW(cudaStreamWaitEvent(a, event, cudaEventWaitExternal));
}

void exchanged_modes() {
  for (int wanted : {2, 1, 7, 0}) {
    auto mode = cudaStreamCaptureMode(wanted);
    SHOW(cudaThreadExchangeStreamCaptureMode(&mode));
    printf("  was %d\n", mode);
  }
  SHOW(cudaStreamBeginCapture(a, cudaStreamCaptureMode(7)));
  status(a);
}

void per_thread_stream() {
  begin(cudaStreamPerThread);
  std::thread([] { cudaSetDevice(0), status(cudaStreamPerThread); }).join();
  end(cudaStreamPerThread);
  begin(cudaStreamPerThread);
  SHOW(launch(0));
  end(cudaStreamPerThread);
}

void graph_memory() {
  begin(a);
  SHOW(cudaMallocAsync(&scratch, 4, a));
  SHOW(cudaMemsetAsync(scratch, 0, 4, a));
  SHOW(cudaFreeAsync(scratch, a));
  end(a);
  cudaGraphInstantiate(&exec, graph);
  for (int replay = 0; replay < 2; ++replay) SHOW(cudaGraphLaunch(exec, a));
}

void graph_launched_into_a_capture() {
  begin(a);
  end(a);
  cudaGraphInstantiate(&exec, graph);
  begin(a);
  SHOW(cudaGraphLaunch(exec, a));
  end(a);
}

void captured_stream_destroyed() {
  cudaStream_t brief;
  cudaStreamCreate(&brief);
  begin(a);
  order(a, brief);
  launch(brief);
  order(brief, a);
  SHOW(cudaStreamDestroy(brief));
  end(a);
  cudaStreamCreate(&brief);
  begin(brief);
  SHOW(cudaStreamDestroy(brief));
  SHOW(cudaMalloc(&scratch, 4));
  SHOW(cudaDeviceSynchronize());
}

void graph_memory_kept() {
  begin(a);
  SHOW(cudaMallocAsync(&scratch, 4, a));
  end(a);
  cudaGraphInstantiate(&exec, graph);
  SHOW(cudaGraphLaunch(exec, a));
  SHOW(cudaGraphLaunch(exec, a));
  SHOW(cudaFreeAsync(scratch, a));
  SHOW(cudaGraphLaunch(exec, a));
  SHOW(cudaMemsetAsync(scratch, 0, 4, a));
  SHOW(cudaStreamSynchronize(a));
  SHOW(cudaFree(scratch));
  SHOW(cudaGraphLaunch(exec, a));
  SHOW(cudaGraphInstantiate(&exec, graph));
  begin(a);
  SHOW(cudaMallocAsync(&scratch, 4, a));
  end(a);
  cudaGraphInstantiate(&exec, graph, cudaGraphInstantiateFlagAutoFreeOnLaunch);
  for (int replay = 0; replay < 2; ++replay) SHOW(cudaGraphLaunch(exec, a));
}

void joined_stream_begins() {
  begin(a);
  order(a, b);
  begin(b);
  order(b, a);
  end(a);
}

void event_of_an_invalidated_capture() {
  begin(a);
  cudaEventRecord(event, a);
  SHOW(cudaStreamQuery(a));
  SHOW(cudaStreamWaitEvent(b, event));
  status(b);
  end(a);
  status(b);
  SHOW(cudaEventQuery(event));
  SHOW(cudaStreamWaitEvent(b, event));
}

void blocking_stream_joins_and_rejoins() {
  begin(a);
  order(a, blocking);
  launch(blocking);
  order(blocking, a);
  status(0);
  end(a);
  SHOW(launch(0));
}

void captures_of_two_threads() {
  for (auto mode : {kGlobal, kLocal, kRelaxed}) {
    begin(a);
    std::thread([mode] {
      cudaSetDevice(0);
      begin(b, mode);
      SHOW(cudaMalloc(&scratch, 4));
      end(b);
    }).join();
    end(a);
  }
}

void graph_used_before_its_capture_ends() {
  cudaStreamCaptureStatus ignored;
  begin(a);
  cudaStreamGetCaptureInfo(a, &ignored, nullptr, &graph);
  SHOW(cudaGraphInstantiate(&exec, graph));
  end(a);
}

void reset_during_a_capture() {
  begin(a);
  SHOW(cudaDeviceReset());
  SHOW(cudaMalloc(&counter, 4));
  SHOW(cudaMemset(counter, 0, 4));
}

#define SCENARIO(name) {#name, name}
const struct {
  const char* name;
  void (*run)();
} kScenarios[] = {
    SCENARIO(after_invalidation),
    SCENARIO(legacy_status),
    SCENARIO(blocking_stream_joins),
    SCENARIO(unjoined),
    SCENARIO(ended_on_another_stream),
    SCENARIO(ended_twice),
    SCENARIO(two_captures_merge),
    SCENARIO(two_captures_and_an_allocation),
    SCENARIO(two_captures_and_a_wait),
    SCENARIO(event_outlives_its_capture),
    SCENARIO(event_from_before_the_capture),
    SCENARIO(external_events),
    SCENARIO(exchanged_modes),
    SCENARIO(per_thread_stream),
    SCENARIO(graph_memory),
    SCENARIO(graph_launched_into_a_capture),
    SCENARIO(graph_memory_kept),
    SCENARIO(joined_stream_begins),
    SCENARIO(event_of_an_invalidated_capture),
    SCENARIO(blocking_stream_joins_and_rejoins),
    SCENARIO(captures_of_two_threads),
    SCENARIO(graph_used_before_its_capture_ends),
    SCENARIO(ended_without_a_result),
    SCENARIO(ended_on_another_thread),
    SCENARIO(captured_stream_destroyed),
    SCENARIO(reset_during_a_capture),
};

int main(int count, char** words) {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  cudaMalloc(&counter, 4);
  for (const auto& scenario : kScenarios) {
    if (count > 1 && strcmp(words[1], scenario.name)) continue;
    for (cudaStream_t* each : {&a, &b}) cudaStreamCreateWithFlags(each, cudaStreamNonBlocking);
    cudaStreamCreate(&blocking);
    for (cudaEvent_t* each : {&event, &other}) cudaEventCreate(each);
    launch(0);
    cudaMemset(counter, 0, 4);
    cudaDeviceSynchronize();
    printf("%s\n", scenario.name);
    scenario.run();
    int launches = -1;
    cudaDeviceSynchronize();
    cudaMemcpy(&launches, counter, 4, cudaMemcpyDeviceToHost);
    printf("  %d kernels ran\n", launches);
    cudaGetLastError();
  }
}
