// Makes each runtime call during each kind of stream capture. A cell holds the call's error code,
// then either the code from cudaStreamEndCapture or, after a colon, the number of nodes captured.
// An argument picks one call by its text, and a second picks one situation.
#include <cstdio>
#include <cstring>
#include <thread>

constexpr auto kGlobal = cudaStreamCaptureModeGlobal, kLocal = cudaStreamCaptureModeThreadLocal,
               kRelaxed = cudaStreamCaptureModeRelaxed;
constexpr auto kAny = cudaMemcpyDefault;

struct Situation {
  const char* name;
  cudaStreamCaptureMode capture_mode, thread_mode;
  bool blocking, other_thread, invalidated;
};

const Situation kSituations[] = {
    {"global", kGlobal, kGlobal},
    {"local", kLocal, kGlobal},
    {"relaxed", kRelaxed, kGlobal},
    {"blocking", kGlobal, kGlobal, true},
    {"rlx-block", kRelaxed, kGlobal, true},
    {"as-local", kGlobal, kLocal},
    {"as-rlx", kGlobal, kRelaxed},
    {"t-global", kGlobal, kGlobal, false, true},
    {"t-local", kLocal, kGlobal, false, true},
    {"t-block", kLocal, kGlobal, true, true},
    {"t-as-local", kGlobal, kLocal, false, true},
    {"invalid", kGlobal, kGlobal, false, false, true},
    {"inv-block", kGlobal, kGlobal, true, false, true},
};

__device__ int variable;
__global__ void nothing() {}

cudaStream_t captured, idle, idle_blocking, spare_stream;
cudaEvent_t before, inside, unrecorded, spare_event;
cudaGraph_t graph, spare_graph;
cudaGraphExec_t exec, spare_exec;
cudaMemPool_t pool, spare_pool;
int *device, *pinned, *managed, pageable[2], number;
void *spare_device, *spare_pinned, *spare_pooled, *spare_registered, *out;
alignas(4096) char pages[2][4096];
size_t size;
float milliseconds;
cudaStreamCaptureStatus status;
cudaFuncAttributes kernel_attributes;
cudaPointerAttributes pointer_attributes;
cudaDeviceProp properties;
cudaGraphExecUpdateResultInfo update;
cudaMemPoolProps pool_properties{cudaMemAllocationTypePinned, {}, {cudaMemLocationTypeDevice, 0}};
unsigned long long threshold;

#if CUDART_VERSION >= 13000
const cudaMemLocation kGpu{cudaMemLocationTypeDevice, 0};
cudaError_t prefetch(cudaStream_t s) { return cudaMemPrefetchAsync(managed, 4, kGpu, 0, s); }
#else
const int kGpu = 0;
cudaError_t prefetch(cudaStream_t s) { return cudaMemPrefetchAsync(managed, 4, kGpu, s); }
#endif

cudaError_t launch(cudaStream_t stream) {
  nothing<<<1, 1, 0, stream>>>();
  return cudaGetLastError();
}

// Releases a spare object, so that `replace_spares` makes another.
template <typename T, typename Release, typename... Rest>
cudaError_t spend(Release release, T& spare, Rest... rest) {
  const cudaError_t error = release(spare, rest...);
  if (error == cudaSuccess) spare = nullptr;
  return error;
}

cudaError_t register_page() {
  const cudaError_t error = cudaHostRegister(pages[1], 4096, 0);
  if (error == cudaSuccess) number = -1;
  return error;
}

void replace_spares() {
  if (number == -1) cudaHostUnregister(pages[1]);
  number = 0;
  if (!spare_device) cudaMalloc(&spare_device, 4);
  if (!spare_pinned) cudaMallocHost(&spare_pinned, 4);
  if (!spare_pooled) cudaMallocAsync(&spare_pooled, 4, idle);
  if (!spare_registered) cudaHostRegister(spare_registered = pages[0], 4096, 0);
  if (!spare_stream) cudaStreamCreate(&spare_stream);
  if (!spare_event) cudaEventCreate(&spare_event);
  if (!spare_pool) cudaMemPoolCreate(&spare_pool, &pool_properties);
  if (!spare_exec) cudaGraphInstantiate(&spare_exec, graph);
  if (!spare_graph) {
    cudaStreamBeginCapture(idle, kGlobal);
    cudaStreamEndCapture(idle, &spare_graph);
  }
}

void host_function(void*) {}
void callback(cudaStream_t, cudaError_t, void*) {}

struct Call {
  const char* text;
  cudaError_t (*make)();
};

#define CALL(...) {#__VA_ARGS__, [] { return __VA_ARGS__; }}
const Call kCalls[] = {
    CALL(cudaDeviceSynchronize()),
    CALL(cudaStreamSynchronize(captured)),
    CALL(cudaStreamSynchronize(idle)),
    CALL(cudaStreamSynchronize(idle_blocking)),
    CALL(cudaStreamSynchronize(0)),
    CALL(cudaStreamQuery(captured)),
    CALL(cudaStreamQuery(idle)),
    CALL(cudaStreamQuery(0)),
    CALL(cudaEventSynchronize(inside)),
    CALL(cudaEventSynchronize(before)),
    CALL(cudaEventSynchronize(unrecorded)),
    CALL(cudaEventQuery(inside)),
    CALL(cudaEventQuery(before)),
    CALL(cudaEventQuery(unrecorded)),
    CALL(cudaEventElapsedTime(&milliseconds, before, before)),
    CALL(cudaEventElapsedTime(&milliseconds, before, inside)),
    CALL(cudaEventRecord(spare_event, captured)),
    CALL(cudaEventRecord(spare_event, idle)),
    CALL(cudaEventRecord(spare_event, 0)),
    CALL(cudaEventRecordWithFlags(spare_event, captured, cudaEventRecordExternal)),
    CALL(cudaStreamWaitEvent(captured, before)),
    CALL(cudaStreamWaitEvent(captured, before, cudaEventWaitExternal)),
    CALL(cudaStreamWaitEvent(captured, inside)),
    CALL(cudaStreamWaitEvent(captured, unrecorded)),
    CALL(cudaStreamWaitEvent(idle, inside)),
    CALL(cudaStreamWaitEvent(idle, before)),
    CALL(cudaStreamWaitEvent(0, inside)),
    CALL(cudaStreamWaitEvent(0, before)),
    CALL(cudaMalloc(&out, 4)),
    CALL(cudaMalloc(&out, 0)),
    CALL(cudaMallocPitch(&out, &size, 4, 4)),
    CALL(cudaMallocManaged(&out, 4)),
    CALL(cudaMallocHost(&out, 4)),
    CALL(cudaHostAlloc(&out, 4, 0)),
    CALL(register_page()),
    CALL(spend(cudaHostUnregister, spare_registered)),
    CALL(spend(cudaFree, spare_device)),
    CALL(spend(cudaFree, spare_pooled)),
    CALL(spend(cudaFreeHost, spare_pinned)),
    CALL(cudaFree(nullptr)),
    CALL(cudaFreeHost(nullptr)),
    CALL(cudaMallocAsync(&out, 4, captured)),
    CALL(cudaMallocAsync(&out, 4, idle)),
    CALL(cudaMallocAsync(&out, 4, 0)),
    CALL(cudaMallocFromPoolAsync(&out, 4, pool, captured)),
    CALL(spend(cudaFreeAsync, spare_pooled, captured)),
    CALL(spend(cudaFreeAsync, spare_pooled, idle)),
    CALL(spend(cudaFreeAsync, spare_pooled, cudaStreamLegacy)),
    CALL(cudaDeviceGetDefaultMemPool(&pool, 0)),
    CALL(cudaMemPoolCreate(&spare_pool, &pool_properties)),
    CALL(spend(cudaMemPoolDestroy, spare_pool)),
    CALL(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold)),
    CALL(cudaMemPoolTrimTo(pool, 0)),
    CALL(cudaMemcpy(pageable, device, 4, kAny)),
    CALL(cudaMemcpy(device, pageable, 4, kAny)),
    CALL(cudaMemcpy(pinned, device, 4, kAny)),
    CALL(cudaMemcpy(device + 1, device, 4, kAny)),
    CALL(cudaMemcpy(pageable + 1, pageable, 4, kAny)),
    CALL(cudaMemcpy(device, pageable, 0, kAny)),
    CALL(cudaMemcpy2D(pageable, 4, device, 4, 4, 2, kAny)),
    CALL(cudaMemcpyToSymbol(variable, pageable, 4)),
    CALL(cudaMemcpyFromSymbol(pageable, variable, 4)),
    CALL(cudaMemcpyAsync(pageable, device, 4, kAny, captured)),
    CALL(cudaMemcpyAsync(device, pageable, 4, kAny, captured)),
    CALL(cudaMemcpyAsync(pinned, device, 4, kAny, captured)),
    CALL(cudaMemcpyAsync(pinned + 1, pinned, 4, kAny, captured)),
    CALL(cudaMemcpyAsync(pageable + 1, pageable, 4, kAny, captured)),
    CALL(cudaMemcpyAsync(device, pinned, 0, kAny, captured)),
    CALL(cudaMemcpyAsync(nullptr, pinned, 4, cudaMemcpyHostToDevice, captured)),
    CALL(cudaMemcpyAsync(pageable, device, 4, kAny, idle)),
    CALL(cudaMemcpyAsync(pinned, device, 4, kAny, 0)),
    CALL(cudaMemcpyToSymbolAsync(variable, pinned, 4, 0, kAny, captured)),
    CALL(cudaMemset(device, 0, 4)),
    CALL(cudaMemset(pinned, 0, 4)),
    CALL(cudaMemset2D(device, 4, 0, 4, 2)),
    CALL(cudaMemsetAsync(device, 0, 4, captured)),
    CALL(cudaMemsetAsync(device, 0, 4, idle)),
    CALL(cudaMemsetAsync(device, 0, 4, 0)),
    CALL(prefetch(captured)),
    CALL(prefetch(idle)),
    CALL(prefetch(0)),
    CALL(cudaMemAdvise(managed, 4, cudaMemAdviseSetReadMostly, kGpu)),
    CALL(cudaStreamAttachMemAsync(captured, managed, 0, cudaMemAttachGlobal)),
    CALL(cudaStreamAttachMemAsync(idle, managed, 0, cudaMemAttachGlobal)),
    CALL(launch(captured)),
    CALL(launch(idle)),
    CALL(launch(idle_blocking)),
    CALL(launch(0)),
    CALL(launch(cudaStreamPerThread)),
    CALL(cudaLaunchKernel(nothing, 1, 2048, nullptr, 0, captured)),
    CALL(cudaLaunchCooperativeKernel(nothing, 1, 1, nullptr, 0, captured)),
    CALL(cudaLaunchHostFunc(captured, host_function, nullptr)),
    CALL(cudaLaunchHostFunc(0, host_function, nullptr)),
    CALL(cudaStreamAddCallback(captured, callback, nullptr, 0)),
    CALL(cudaStreamAddCallback(idle, callback, nullptr, 0)),
    CALL(cudaGraphLaunch(exec, captured)),
    CALL(cudaGraphLaunch(exec, idle)),
    CALL(cudaGraphLaunch(exec, 0)),
    CALL(cudaGraphUpload(exec, captured)),
    CALL(cudaGraphUpload(exec, idle)),
    CALL(cudaGraphInstantiate(&spare_exec, graph)),
    CALL(cudaGraphExecUpdate(exec, graph, &update)),
    CALL(spend(cudaGraphExecDestroy, spare_exec)),
    CALL(spend(cudaGraphDestroy, spare_graph)),
    CALL(cudaStreamBeginCapture(captured, kGlobal)),
    CALL(cudaStreamBeginCapture(0, kGlobal)),
    CALL(cudaStreamEndCapture(idle, &spare_graph)),
    CALL(cudaStreamIsCapturing(captured, &status)),
    CALL(cudaStreamIsCapturing(0, &status)),
    CALL(cudaStreamGetCaptureInfo(captured, &status)),
    CALL(cudaStreamGetCaptureInfo(0, &status)),
    CALL(cudaStreamCreateWithFlags(&spare_stream, cudaStreamNonBlocking)),
    CALL(spend(cudaStreamDestroy, spare_stream)),
    CALL(cudaStreamGetFlags(captured, reinterpret_cast<unsigned*>(&number))),
    CALL(cudaStreamGetPriority(captured, &number)),
    CALL(cudaStreamGetPriority(0, &number)),
    CALL(cudaEventCreate(&spare_event)),
    CALL(spend(cudaEventDestroy, spare_event)),
    CALL(cudaSetDevice(0)),
    CALL(cudaGetDeviceProperties(&properties, 0)),
    CALL(cudaMemGetInfo(&size, &size)),
    CALL(cudaDeviceGetLimit(&size, cudaLimitStackSize)),
    CALL(cudaDeviceSetLimit(cudaLimitStackSize, 1024)),
    CALL(cudaDeviceSetCacheConfig(cudaFuncCachePreferNone)),
    CALL(cudaSetDeviceFlags(cudaDeviceScheduleAuto)),
    CALL(cudaCtxResetPersistingL2Cache()),
    CALL(cudaFuncGetAttributes(&kernel_attributes, nothing)),
    CALL(cudaFuncSetAttribute(nothing, cudaFuncAttributeMaxDynamicSharedMemorySize, 1024)),
    CALL(cudaFuncSetCacheConfig(nothing, cudaFuncCachePreferNone)),
    CALL(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, nothing, 32, 0)),
    CALL(cudaPointerGetAttributes(&pointer_attributes, device)),
    CALL(cudaHostGetDevicePointer(&out, pinned, 0)),
    CALL(cudaGetSymbolAddress(&out, variable)),
};

void attempt(const Call& call, const Situation& situation) {
  replace_spares();
  cudaStreamCreateWithFlags(&captured, situation.blocking ? 0 : cudaStreamNonBlocking);
  cudaEventRecord(before, idle);
  cudaDeviceSynchronize();
  cudaStreamBeginCapture(captured, situation.capture_mode);  // begins
  launch(captured);
  cudaEventRecord(inside, captured);
  if (situation.invalidated) cudaStreamQuery(captured);
  cudaGetLastError();

  cudaError_t error;
  const auto make = [&] {
    cudaStreamCaptureMode mode = situation.thread_mode;
    cudaThreadExchangeStreamCaptureMode(&mode);
    error = call.make();
    cudaThreadExchangeStreamCaptureMode(&mode);
  };
  if (situation.other_thread) {
    std::thread([&] {
      cudaSetDevice(0);
      make();
    }).join();
  } else {
    make();
  }

  cudaGraph_t result;
  size_t nodes = 0;
  const cudaError_t end = cudaStreamEndCapture(captured, &result);
  if (end == cudaSuccess) {
    cudaGraphGetNodes(result, nullptr, &nodes);
    cudaGraphDestroy(result);
  }
  printf("%6d%c%-3d", error, end ? ' ' : ':', end ? int(end) : int(nodes));
  cudaDeviceSynchronize();
  cudaStreamDestroy(captured);
  cudaGetLastError();
}

int main(int count, char** words) {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  cudaMalloc(&device, 8);
  cudaMallocHost(&pinned, 8);
  cudaMallocManaged(&managed, 8);
  for (int* each : {device, pinned, managed}) cudaMemset(each, 0, 8);
  cudaMemcpyToSymbol(variable, pageable, 4);
  cudaDeviceGetDefaultMemPool(&pool, 0);
  cudaStreamCreateWithFlags(&idle, cudaStreamNonBlocking);
  cudaStreamCreate(&idle_blocking);
  for (cudaEvent_t* event : {&before, &inside, &unrecorded}) cudaEventCreate(event);
  launch(idle);
  cudaStreamBeginCapture(idle, kGlobal);
  launch(idle);
  cudaStreamEndCapture(idle, &graph);
  cudaGraphInstantiate(&exec, graph);

  for (const Situation& situation : kSituations) printf("%10s", situation.name);
  printf("\n");
  for (const Call& call : kCalls) {
    if (count > 1 && strcmp(words[1], call.text)) continue;
    for (const Situation& situation : kSituations) {
      if (count < 3 || !strcmp(words[2], situation.name)) attempt(call, situation);
    }
    printf("  %s\n", call.text);
  }
}
