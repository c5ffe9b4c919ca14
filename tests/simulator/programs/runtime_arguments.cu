// Gives runtime calls bad and borderline arguments, and reads back settings and their defaults.
#include <cstdio>

#define SHOW(...) printf("%s: %s\n", #__VA_ARGS__, cudaGetErrorName(__VA_ARGS__))
#define READ(value, ...) \
  (value = decltype(value)(77), SHOW(__VA_ARGS__), printf("  %lld\n", (long long)value))

#if CUDART_VERSION >= 13000
cudaMemLocation place(int device) {
  if (device == cudaCpuDeviceId) return {cudaMemLocationTypeHost, 0};
  return {cudaMemLocationTypeDevice, device};
}
cudaError_t prefetch(void* memory, size_t size, int device) {
  return cudaMemPrefetchAsync(memory, size, place(device), 0, 0);
}
#else
int place(int device) { return device; }
cudaError_t prefetch(void* memory, size_t size, int device) {
  return cudaMemPrefetchAsync(memory, size, device, 0);
}
#endif

__device__ int variable[2];
__global__ void nothing() {}
void callback(cudaStream_t, cudaError_t, void*) {}

constexpr auto kUp = cudaMemcpyHostToDevice, kDown = cudaMemcpyDeviceToHost,
               kAcross = cudaMemcpyDeviceToDevice, kOnHost = cudaMemcpyHostToHost;
char *device, *managed, *pinned, *pooled, *out;
alignas(4096) char pageable[3 * 4096];
int number;
unsigned flags;
size_t size;
float milliseconds;
cudaStream_t stream;
cudaEvent_t event;

void hints() {
  SHOW(prefetch(managed, 64, 0));
  SHOW(prefetch(managed + 8, 8, cudaCpuDeviceId));
  SHOW(prefetch(managed, 0, 0));
  SHOW(prefetch(managed, 65, 0));
  SHOW(prefetch(managed, 1 << 30, 0));
  SHOW(prefetch(managed, 64, 9));
  SHOW(prefetch(device, 64, 0));
  SHOW(prefetch(pinned, 64, 0));
  SHOW(prefetch(pageable, 64, 0));
  SHOW(prefetch(nullptr, 64, 0));
  SHOW(cudaMemAdvise(managed, 64, cudaMemAdviseSetPreferredLocation, place(0)));
  SHOW(cudaMemAdvise(managed, 64, cudaMemAdviseSetPreferredLocation, place(9)));
  SHOW(cudaMemAdvise(managed, 64, cudaMemAdviseSetAccessedBy, place(9)));
  SHOW(cudaMemAdvise(managed, 64, cudaMemAdviseUnsetAccessedBy, place(9)));
  SHOW(cudaMemAdvise(managed, 64, cudaMemAdviseSetReadMostly, place(9)));
  SHOW(cudaMemAdvise(managed, 64, cudaMemAdviseUnsetPreferredLocation, place(9)));
  SHOW(cudaMemAdvise(managed, 0, cudaMemAdviseSetReadMostly, place(0)));
  SHOW(cudaMemAdvise(managed, 65, cudaMemAdviseSetReadMostly, place(0)));
  SHOW(cudaMemAdvise(device, 64, cudaMemAdviseSetReadMostly, place(0)));
  SHOW(cudaMemAdvise(managed, 64, cudaMemoryAdvise(0), place(0)));
  SHOW(cudaStreamAttachMemAsync(0, managed, 0, cudaMemAttachGlobal));
  SHOW(cudaStreamAttachMemAsync(0, managed, 64, cudaMemAttachGlobal));
  SHOW(cudaStreamAttachMemAsync(0, managed, 8, cudaMemAttachGlobal));
  SHOW(cudaStreamAttachMemAsync(0, managed + 8, 0, cudaMemAttachGlobal));
  SHOW(cudaStreamAttachMemAsync(0, managed, 0, cudaMemAttachSingle));
  SHOW(cudaStreamAttachMemAsync(0, managed, 0, 64));
  SHOW(cudaStreamAttachMemAsync(0, device, 0, cudaMemAttachGlobal));
}

void allocations() {
  SHOW(cudaMalloc(static_cast<void**>(nullptr), 4));
  READ(out, cudaMalloc(&out, 0));
  READ(out, cudaMalloc(&out, size_t{1} << 50));
  READ(out, cudaMallocHost(&out, 0));
  READ(out, cudaMallocManaged(&out, 0));
  READ(out, cudaMallocAsync(&out, 0, 0));
  SHOW(cudaMallocAsync(&out, size_t{1} << 50, 0));
  SHOW(cudaMallocManaged(&out, 64, 0));
  SHOW(cudaMallocManaged(&out, 64, cudaMemAttachHost));
  SHOW(cudaMallocManaged(&out, 64, cudaMemAttachSingle));
  SHOW(cudaHostAlloc(&out, 64, 7));
  SHOW(cudaHostAlloc(&out, 64, 8));
  READ(size, cudaMallocPitch(&out, &size, 513, 2));
  READ(size, cudaMallocPitch(&out, &size, 0, 2));
  READ(size, cudaMallocPitch(&out, &size, 4, 0));
  SHOW(cudaMallocPitch(&out, nullptr, 4, 2));
  SHOW(cudaFree(device + 8));
  SHOW(cudaFree(pinned));
  SHOW(cudaFreeHost(device));
  SHOW(cudaFreeHost(managed));
  SHOW(cudaFreeHost(pageable));
  SHOW(cudaFreeAsync(nullptr, 0));
  SHOW(cudaFreeAsync(pageable, 0));
  SHOW((cudaMalloc(&out, 64), cudaFreeAsync(out, 0)));
  SHOW((cudaMallocManaged(&out, 64), cudaFreeAsync(out, 0)));
  SHOW((cudaMallocHost(&out, 64), cudaFreeAsync(out, 0)));
  SHOW((cudaMallocAsync(&out, 64, 0), cudaDeviceSynchronize(), cudaFree(out)));
  SHOW(cudaHostRegister(pageable, 0, 0));
  SHOW(cudaHostRegister(nullptr, 64, 0));
  SHOW(cudaHostRegister(pageable, 64, 64));
  SHOW(cudaHostRegister(pinned, 64, 0));
  SHOW(cudaHostRegister(device, 64, 0));
  SHOW(cudaHostRegister(managed, 64, 0));
  SHOW(cudaHostUnregister(pageable));
  SHOW(cudaHostUnregister(nullptr));
  SHOW(cudaHostUnregister(pinned));
  SHOW(cudaHostUnregister(device));
  SHOW(cudaHostRegister(pageable + 4096, 4096, 0));
  SHOW(cudaHostRegister(pageable + 4096, 4096, 0));
  SHOW(cudaHostRegister(pageable, 3 * 4096, 0));
  SHOW(cudaHostUnregister(pageable + 4100));
  SHOW(cudaFreeHost(pageable + 4096));
  SHOW(cudaHostUnregister(pageable + 4096));
  SHOW(cudaHostGetDevicePointer(&out, pinned, 1));
  SHOW(cudaHostGetDevicePointer(&out, pageable, 0));
  SHOW(cudaHostGetDevicePointer(&out, device, 0));
  SHOW(cudaHostGetDevicePointer(&out, managed, 0));
  SHOW(cudaPointerGetAttributes(nullptr, device));
  SHOW(cudaMemGetInfo(nullptr, &size));
  SHOW(cudaMemGetInfo(&size, nullptr));
}

void pools() {
  cudaMemPool_t pool, again;
  SHOW(cudaDeviceGetDefaultMemPool(&pool, 9));
  SHOW(cudaDeviceGetMemPool(&pool, 9));
  cudaDeviceGetDefaultMemPool(&pool, 0);
  cudaDeviceGetMemPool(&again, 0);
  printf("the current pool is the default one: %d\n", pool == again);
  SHOW(cudaMemPoolSetAttribute(pool, cudaMemPoolAttr(99), &size));
  SHOW(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &size));
  SHOW(cudaMemPoolTrimTo(nullptr, 0));
  SHOW(cudaMallocFromPoolAsync(&out, 4, nullptr, 0));
  SHOW(cudaMemPoolDestroy(pool));
  cudaMemPoolProps properties{};
  SHOW(cudaMemPoolCreate(&pool, &properties));
  properties = {cudaMemAllocationTypePinned, {}, {cudaMemLocationTypeDevice, 9}};
  SHOW(cudaMemPoolCreate(&pool, &properties));
}

void copies() {
  SHOW(cudaMemcpy(device, pageable, 8, kDown));
  SHOW(cudaMemcpy(pageable, device, 8, kUp));
  SHOW(cudaMemcpy(device, pageable, 8, kAcross));
  SHOW(cudaMemcpy(pageable, device, 8, kAcross));
  SHOW(cudaMemcpy(device, pageable, 8, kOnHost));
  SHOW(cudaMemcpy(pageable, device, 8, kOnHost));
  SHOW(cudaMemcpy(device + 8, device, 8, kUp));
  SHOW(cudaMemcpy(device + 8, device, 8, kDown));
  SHOW(cudaMemcpy(device, pinned, 8, kDown));
  SHOW(cudaMemcpy(pinned, device, 8, kUp));
  SHOW(cudaMemcpy(device, pinned, 8, kAcross));
  SHOW(cudaMemcpy(pageable + 8, pageable, 8, kUp));
  SHOW(cudaMemcpy(managed, pageable, 8, kDown));
  SHOW(cudaMemcpy(nullptr, nullptr, 0, kUp));
  SHOW(cudaMemcpy(device, pageable, 0, cudaMemcpyKind(9)));
  SHOW(cudaMemcpy(device, pinned + 60, 8, kUp));
  SHOW(cudaMemcpy2D(device, 4, pageable, 8, 8, 2, kUp));
  SHOW(cudaMemcpy2D(device, 4, pageable, 8, 8, 1, kUp));
  SHOW(cudaMemcpy2D(device, 0, pageable, 0, 8, 1, kUp));
  SHOW(cudaMemcpy2D(device, 32, pageable, 8, 8, 3, kUp));
  SHOW(cudaMemcpy2D(device, 4, pageable, 8, 8, 0, kUp));
  SHOW(cudaMemset2D(device, 4, 0, 8, 2));
  SHOW(cudaMemset2D(device, 4, 0, 8, 1));
  SHOW(cudaMemset2D(device, 32, 0, 8, 3));
  SHOW(cudaMemset(device, 0, 65));
  SHOW(cudaMemset(pageable, 0, 8));
  SHOW(cudaMemset(nullptr, 0, 0));
  SHOW(cudaMemcpyToSymbol(variable, pageable, 12));
  SHOW(cudaMemcpyToSymbol(variable, pageable, 8, 4));
  SHOW(cudaMemcpyToSymbol(variable, pageable, 8, 0, kDown));
  SHOW(cudaMemcpyToSymbol(variable, pageable, 8, 0, kOnHost));
  SHOW(cudaMemcpyToSymbol(variable, device, 8, 0, kAcross));
  SHOW(cudaMemcpyFromSymbol(pageable, variable, 8, 0, kUp));
  SHOW(cudaMemcpyFromSymbol(pageable, variable, 8, 0, kOnHost));
  SHOW(cudaMemcpyToSymbol(number, pageable, 4));
  SHOW(cudaMemcpyToSymbol(number, pageable, 0));
  SHOW(cudaGetSymbolSize(&size, number));

  // These return only when the copy is done, so the host may read the result at once.
  cudaDeviceSynchronize();
  pinned[0] = managed[0] = 5;
  SHOW(cudaMemcpyAsync(pinned + 8, pinned, 1, kOnHost));
  printf("  %d\n", pinned[8]);
  SHOW(cudaMemcpyAsync(pinned + 16, pinned, 1, cudaMemcpyDefault));
  printf("  %d\n", pinned[16]);
  SHOW(cudaMemcpyAsync(managed + 8, managed, 1, kOnHost));
  printf("  %d\n", managed[8]);
}

void streams() {
  for (int asked : {0, -3, -100, 4}) {
    cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, asked);
    READ(number, cudaStreamGetPriority(stream, &number));
  }
  READ(flags, cudaStreamGetFlags(stream, &flags));
  READ(flags, cudaStreamGetFlags(cudaStreamPerThread, &flags));
  SHOW(cudaStreamCreateWithFlags(&stream, 2));
  SHOW(cudaStreamCreate(nullptr));
  SHOW(cudaStreamDestroy(0));
  SHOW(cudaStreamDestroy(cudaStreamPerThread));
  SHOW(cudaStreamAddCallback(0, callback, nullptr, 1));
  SHOW(cudaStreamAddCallback(0, nullptr, nullptr, 0));
  SHOW(cudaLaunchHostFunc(0, nullptr, nullptr));
  SHOW(cudaEventCreateWithFlags(&event, 8));
  SHOW(cudaEventCreateWithFlags(&event, 64));
  SHOW(cudaEventCreateWithFlags(&event, cudaEventInterprocess));
  SHOW(cudaEventCreateWithFlags(&event, cudaEventInterprocess | cudaEventDisableTiming));
  SHOW(cudaEventCreateWithFlags(&event, cudaEventBlockingSync));
  SHOW(cudaEventRecordWithFlags(event, 0, 2));
  SHOW(cudaStreamWaitEvent(0, event, 2));
  SHOW(cudaEventRecord(nullptr));
  SHOW(cudaEventSynchronize(nullptr));
  SHOW(cudaEventDestroy(nullptr));
  SHOW(cudaStreamWaitEvent(0, nullptr));
  cudaEventRecord(event), cudaEventSynchronize(event);
  SHOW(cudaEventElapsedTime(nullptr, event, event));
  SHOW(cudaEventElapsedTime(&milliseconds, event, nullptr));
}

void graphs() {
  cudaGraph_t graph, longer;
  cudaGraphExec_t exec;
  cudaGraphExecUpdateResultInfo update;
  cudaStreamCreate(&stream);
  for (cudaGraph_t* each : {&graph, &longer}) {
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    nothing<<<1, 1, 0, stream>>>();
    if (each == &longer) nothing<<<1, 1, 0, stream>>>();
    cudaStreamEndCapture(stream, each);
  }
  SHOW(cudaGraphInstantiate(&exec, nullptr));
  SHOW(cudaGraphInstantiate(&exec, graph, 64));
  SHOW(cudaGraphInstantiate(&exec, graph, cudaGraphInstantiateFlagUpload));
  SHOW(cudaGraphInstantiate(&exec, graph, cudaGraphInstantiateFlagUseNodePriority));
  READ(update.result, cudaGraphExecUpdate(exec, longer, &update));
  SHOW(cudaGraphExecUpdate(exec, graph, nullptr));
  SHOW(cudaGraphGetNodes(graph, nullptr, nullptr));
  SHOW(cudaGraphGetNodes(nullptr, nullptr, &size));
  SHOW(cudaGraphLaunch(nullptr, stream));
  SHOW(cudaGraphUpload(nullptr, stream));
  SHOW(cudaGraphDestroy(nullptr));
  SHOW(cudaGraphExecDestroy(nullptr));
  SHOW(cudaStreamIsCapturing(stream, nullptr));
}

void kernels() {
  SHOW(cudaFuncSetAttribute(nothing, cudaFuncAttribute(99), 0));
  SHOW(cudaFuncSetAttribute(nothing, cudaFuncAttributePreferredSharedMemoryCarveout, 101));
  SHOW(cudaFuncSetAttribute(nothing, cudaFuncAttributePreferredSharedMemoryCarveout, -1));
  SHOW(cudaFuncSetAttribute(nothing, cudaFuncAttributePreferredSharedMemoryCarveout, -2));
  SHOW(cudaFuncSetCacheConfig(nothing, cudaFuncCache(9)));
  SHOW(cudaFuncGetAttributes(nullptr, nothing));
  SHOW(cudaLaunchKernel(static_cast<const void*>(pageable), 1, 1, nullptr, 0, 0));
  SHOW(cudaLaunchKernel(static_cast<const void*>(nullptr), 1, 1, nullptr, 0, 0));
  READ(number, cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, nothing, 0, 0));
  READ(number, cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, nothing, -1, 0));
  READ(number, cudaOccupancyMaxActiveBlocksPerMultiprocessor(&number, nothing, 2048, 0));
}

void devices() {
  cudaFuncCache cache;
  READ(flags, cudaGetDeviceFlags(&flags));
  SHOW(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
  READ(flags, cudaGetDeviceFlags(&flags));
  SHOW(cudaSetDeviceFlags(3));
  SHOW(cudaSetDeviceFlags(1 << 12));
  READ(cache, cudaDeviceGetCacheConfig(&cache));
  SHOW(cudaDeviceSetCacheConfig(cudaFuncCachePreferL1));
  READ(cache, cudaDeviceGetCacheConfig(&cache));
  SHOW(cudaDeviceSetCacheConfig(cudaFuncCache(9)));
  READ(size, cudaDeviceGetLimit(&size, cudaLimitStackSize));
  READ(size, cudaDeviceGetLimit(&size, cudaLimitMallocHeapSize));
  READ(size, cudaDeviceGetLimit(&size, cudaLimitDevRuntimePendingLaunchCount));
  READ(size, cudaDeviceGetLimit(&size, cudaLimitMaxL2FetchGranularity));
  READ(size, cudaDeviceGetLimit(&size, cudaLimit(99)));
  SHOW(cudaDeviceSetLimit(cudaLimit(99), 0));
  SHOW(cudaDeviceSetLimit(cudaLimitStackSize, 1 << 20));
  SHOW(cudaDeviceSetLimit(cudaLimitStackSize, 2048));
  READ(size, cudaDeviceGetLimit(&size, cudaLimitStackSize));
  SHOW(cudaDeviceSetLimit(cudaLimitMaxL2FetchGranularity, 256));
  SHOW(cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, 1 << 20));
  SHOW(cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, 1 << 30));
  SHOW(cudaSetDevice(-1));
  SHOW(cudaGetDevice(nullptr));
  SHOW(cudaGetDeviceProperties(nullptr, 0));
  SHOW(cudaDeviceGetAttribute(&number, cudaDeviceAttr(0), 0));
  SHOW(cudaDeviceGetAttribute(&number, cudaDevAttrMax, 0));
  SHOW(cudaDeviceGetAttribute(&number, cudaDevAttrWarpSize, 9));
  for (auto attribute : {cudaDevAttrMaxAccessPolicyWindowSize, cudaDevAttrGlobalL1CacheSupported,
                         cudaDevAttrLocalL1CacheSupported, cudaDevAttrTexturePitchAlignment,
                         cudaDevAttrSurfaceAlignment, cudaDevAttrHostRegisterReadOnlySupported,
                         cudaDevAttrCanUseHostPointerForRegisteredMem}) {
    READ(number, cudaDeviceGetAttribute(&number, attribute, 0));
  }
  cudaDeviceGetAttribute(&number, cudaDevAttrMaxPersistingL2CacheSize, 0);
  printf("at least 30 MiB of the L2 cache can persist: %d\n", number >= 30 << 20);
  READ(number, cudaDeviceCanAccessPeer(&number, 0, 0));
  SHOW(cudaDeviceCanAccessPeer(&number, 0, 9));
}

void reset() {
  cudaFuncCache cache;
  SHOW(cudaDeviceReset());
  SHOW(cudaGetLastError());
  SHOW(cudaMemset(device, 0, 8));
  READ(size, cudaDeviceGetLimit(&size, cudaLimitStackSize));
  READ(cache, cudaDeviceGetCacheConfig(&cache));
  SHOW(cudaStreamSynchronize(cudaStreamPerThread));
}

int main() {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  cudaMalloc(&device, 64);
  cudaMallocManaged(&managed, 64);
  cudaMallocHost(&pinned, 64);
  for (char* each : {device, managed, pinned}) cudaMemset(each, 0, 64);
  cudaDeviceSynchronize();
  for (auto part : {hints, allocations, pools, copies, streams, graphs, kernels, devices, reset}) {
    part();
  }
}
