// One tiled matrix product for three element types, taking its matrices as structs.
#include <iostream>
#include <vector>

template <typename T>
struct Matrix {
  int rows, cols;
  T* data;
  __device__ T get(int r, int c) const { return r < rows && c < cols ? data[r * cols + c] : T(0); }
};

template <typename T, int Tile>
__global__ void matmul(const Matrix<T> a, const Matrix<T> b, Matrix<T> c) {
  __shared__ T as[Tile][Tile], bs[Tile][Tile];
  int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * Tile + ty,
      col = blockIdx.x * Tile + tx;
  T sum = 0;
  for (int k0 = 0; k0 < a.cols; k0 += Tile) {
    as[ty][tx] = a.get(row, k0 + tx);
    bs[ty][tx] = b.get(k0 + ty, col);
    __syncthreads();
#pragma unroll
    for (int k = 0; k < Tile; ++k) sum += as[ty][k] * bs[k][tx];
    __syncthreads();
  }
  if (row < c.rows && col < c.cols) c.data[row * c.cols + col] = sum;
}

template <typename T>
Matrix<T> make(int rows, int cols) {
  std::vector<T> host(rows * cols);
  for (int i = 0; i < rows * cols; ++i) host[i] = T(i % 7 - 2);
  Matrix<T> m{rows, cols, nullptr};
  cudaMalloc(&m.data, host.size() * sizeof(T));
  cudaMemcpy(m.data, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice);
  return m;
}

template <typename T, int Tile>
void run(const char* name) {
  auto a = make<T>(37, 45), b = make<T>(45, 29), c = make<T>(37, 29);
  matmul<T, Tile><<<dim3(28 / Tile + 1, 36 / Tile + 1), dim3(Tile, Tile)>>>(a, b, c);
  std::vector<T> host(37 * 29);
  cudaMemcpy(host.data(), c.data, host.size() * sizeof(T), cudaMemcpyDeviceToHost);
  long long checksum = 0;
  for (size_t i = 0; i < host.size(); ++i) checksum += (long long)host[i] * (i + 1);
  std::cout << name << ": " << host.front() << ' ' << host.back() << ' ' << checksum << '\n';
}

int main() {
  run<float, 16>("float");
  run<double, 8>("double");
  run<short, 32>("short");
}
