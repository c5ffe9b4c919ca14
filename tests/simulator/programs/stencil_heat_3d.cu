// Jacobi steps on a three-dimensional grid, with three-dimensional blocks and swapped buffers.
#include <cstdio>
#include <utility>
#include <vector>

__host__ __device__ inline int at(int x, int y, int z, int3 n) { return (z * n.y + y) * n.x + x; }

__global__ void step(const double* u, double* next, int3 n) {
  int x = blockIdx.x * blockDim.x + threadIdx.x;
  int y = blockIdx.y * blockDim.y + threadIdx.y;
  int z = blockIdx.z * blockDim.z + threadIdx.z;
  if (x < 1 || y < 1 || z < 1 || x >= n.x - 1 || y >= n.y - 1 || z >= n.z - 1) return;
  next[at(x, y, z, n)] = (u[at(x - 1, y, z, n)] + u[at(x + 1, y, z, n)] + u[at(x, y - 1, z, n)] +
                          u[at(x, y + 1, z, n)] + u[at(x, y, z - 1, n)] + u[at(x, y, z + 1, n)]) /
                         6;
}

int main() {
  const int3 n = make_int3(18, 13, 10);
  std::vector<double> grid(n.x * n.y * n.z, 0.0);
  for (int i = 0; i < n.x * n.y; ++i) grid[i] = 100.0;
  const size_t bytes = grid.size() * sizeof(double);
  double *u, *next;
  cudaMalloc(&u, bytes);
  cudaMalloc(&next, bytes);
  cudaMemcpy(u, grid.data(), bytes, cudaMemcpyHostToDevice);
  cudaMemcpy(next, u, bytes, cudaMemcpyDeviceToDevice);
  for (int i = 0; i < 20; ++i) {
    step<<<dim3(3, 3, 4), dim3(6, 5, 3)>>>(u, next, n);
    std::swap(u, next);
  }
  cudaMemcpy(grid.data(), u, bytes, cudaMemcpyDeviceToHost);
  for (int z = 0; z < n.z; ++z) std::printf("z=%d %.15g\n", z, grid[at(9, 6, z, n)]);
}
