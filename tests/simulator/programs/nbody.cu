// All-pairs gravity, with tiles of float4 bodies in dynamic shared memory.
#include <cstdio>
#include <vector>

__device__ float3 interact(float4 self, float4 other, float3 a) {
  float3 r = {other.x - self.x, other.y - self.y, other.z - self.z};
  float inverse = rsqrtf(r.x * r.x + r.y * r.y + r.z * r.z + 0.5f);
  float s = other.w * inverse * inverse * inverse;
  return make_float3(a.x + r.x * s, a.y + r.y * s, a.z + r.z * s);
}

__global__ void integrate(const float4* old, float4* next, float3* velocity, int n, float dt) {
  extern __shared__ float4 tile[];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float4 p = old[i];
  float3 a = {0, 0, 0};
  for (int base = 0; base < n; base += blockDim.x) {
    tile[threadIdx.x] = old[base + threadIdx.x];
    __syncthreads();
#pragma unroll 8
    for (int j = 0; j < blockDim.x; j++) a = interact(p, tile[j], a);
    __syncthreads();
  }
  float3 v = velocity[i];
  velocity[i] = v = make_float3(v.x + a.x * dt, v.y + a.y * dt, v.z + a.z * dt);
  next[i] = make_float4(p.x + v.x * dt, p.y + v.y * dt, p.z + v.z * dt, p.w);
}

int main() {
  const int n = 256;
  std::vector<float4> bodies(n);
  for (int i = 0; i < n; i++) bodies[i] = make_float4(i % 8, i / 8 % 8, i / 64, 1 + i % 3);
  float4* position[2];
  float3* velocity;
  for (auto& p : position) cudaMalloc(&p, n * sizeof(float4));
  cudaMalloc(&velocity, n * sizeof(float3));
  cudaMemset(velocity, 0, n * sizeof(float3));
  cudaMemcpy(position[0], bodies.data(), n * sizeof(float4), cudaMemcpyHostToDevice);
  for (int s = 0; s < 4; s++)
    integrate<<<n / 64, 64, 64 * sizeof(float4)>>>(position[s % 2], position[1 - s % 2], velocity,
                                                   n, 0.05f);
  cudaMemcpy(bodies.data(), position[0], n * sizeof(float4), cudaMemcpyDeviceToHost);
  for (int i = 0; i < n; i += 51)
    printf("%3d: %.2f %.2f %.2f\n", i, bodies[i].x, bodies[i].y, bodies[i].z);
}
